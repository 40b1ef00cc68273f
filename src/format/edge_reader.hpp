#pragma once

#include <span>
#include <vector>

#include "format/bits.hpp"
#include "format/chunk.hpp"
#include "format/cpu.hpp"
#include "format/edge_model.hpp"

namespace stepscope::format {

enum class Exit : uint8_t { closed, detached, never_closed };

// Replays a chunk's scopes, beginning with those that were open at its start. The visitor has:
//
//   Frame                            OpenScope, or a struct derived from it for enter() to fill
//   select(track)                    what follows is on this track
//   enter(stack)                     stack.back() has begun
//   leave(stack, time, Exit)         stack.back() is ending
//
// With `last`, the scopes still open at the end leave as never_closed.
template <class Visitor>
class EdgeReader {
 public:
  EdgeReader(const Chunk& chunk, Visitor& visitor)
      : chunk_(chunk), visitor_(visitor), stacks_(chunk.tracks.size()) {}

  void replay(bool last) {
    chunk_.for_each_open_scope([&](uint32_t track, const OpenScope& scope) {
      Stack stack = select(track, {});
      push(stack, scope);
      put_back(stack);
    });
    if (!chunk_.body(RecordType::edges).empty()) run_tuned([&] { decode(); });
    for (uint32_t track = 0; last && track < stacks_.size(); ++track) {
      if (stacks_[track].depth == 0) continue;
      for (Stack stack = select(track, {}); stack.end != stack.begin; --stack.end) {
        const int64_t now = std::max(chunk_.status.now, stack.end[-1].start);
        visitor_.leave(std::span(stack.begin, stack.end), now, Exit::never_closed);
      }
    }
  }

 private:
  using Frame = typename Visitor::Frame;

  struct StoredStack {
    std::vector<Frame> frames;
    size_t depth = 0;
  };

  // The selected track's stack, in a form that stays in registers.
  struct Stack {
    Frame* begin = nullptr;
    Frame* end = nullptr;
    Frame* capacity = nullptr;
  };

  void put_back(Stack stack) {
    if (selected_ != nullptr) selected_->depth = static_cast<size_t>(stack.end - stack.begin);
  }

  [[nodiscard]] Stack take_out() const {
    Frame* const frames = selected_->frames.data();
    return {frames, frames + selected_->depth, frames + selected_->frames.size()};
  }

  [[gnu::noinline]] Stack select(uint32_t track, Stack previous) {
    if (previous.begin != nullptr) put_back(previous);
    selected_ = &stacks_[track];
    visitor_.select(track);
    return take_out();
  }

  [[gnu::noinline]] Stack grow(Stack full) {
    if (selected_ == nullptr) malformed("an edge belongs to no track");
    put_back(full);
    selected_->frames.resize(2 * selected_->depth + 2);
    return take_out();
  }

  [[gnu::always_inline]] void push(Stack& stack, const OpenScope& scope) {
    if (stack.end == stack.capacity) [[unlikely]] {
      stack = grow(stack);
    }
    static_cast<OpenScope&>(*stack.end++) = scope;
    visitor_.enter(std::span(stack.begin, stack.end));
  }

  [[gnu::always_inline]] void pop(Stack& stack, int64_t time, Exit exit) {
    const int64_t duration = time - stack.end[-1].start;
    if (duration < 0) malformed("a scope ends before it begins");
    visitor_.leave(std::span(stack.begin, stack.end), time, exit);
    if (--stack.end != stack.begin) {
      stack.end[-1].child_ns = wrapping_add(stack.end[-1].child_ns, duration);
    }
  }

  void decode() {
    ByteReader head(chunk_.body(RecordType::edges));
    uint64_t id = head.uint();
    uint64_t left = head.uint();
    BitReader bits(head.bytes());
    std::vector<edge::Symbol> symbols(edge::symbol_count(chunk_.sites.size()));
    edge::Symbol* symbol = &symbols[edge::kChangeTrackSymbol];
    selected_ = nullptr;
    Stack stack;
    int64_t time = chunk_.base;

    for (; left > 0; --left) {
      uint64_t word = bits.peek();
      bits.skip(1);
      if ((word & 1) != 0) [[likely]] {
        word >>= 1;
      } else {
        const uint64_t spelled = bits.code(edge::kOperationOrder);
        if (spelled >= edge::kBegin + chunk_.sites.size()) malformed("an index is out of range");
        symbol->next = static_cast<uint32_t>(spelled);
        word = bits.peek();
      }
      const uint32_t operation = symbol->next;
      const auto advance = [&](uint32_t next_symbol) {
        symbol = &symbols[next_symbol];
        const uint64_t delay = bits.code(symbol->order, word);
        symbol->order = width_of(delay);
        time = Chunk::checked_time(wrapping_add(time, static_cast<int64_t>(delay)));
      };

      if (operation >= edge::kBegin) {
        const uint32_t site = operation - edge::kBegin;
        advance(edge::begin_symbol(site));
        push(stack, {.site = site, .id = id, .start = time});
        id += edge::kIdStride;
        // Most scopes hold no other, and ending them here saves a turn of the loop.
        if (symbol->next == edge::kEnd && left > 1 && (bits.peek() & 1) != 0) {
          --left;
          word = bits.peek() >> 1;
          bits.skip(1);
          advance(edge::end_symbol(site));
          pop(stack, time, Exit::closed);
        }
      } else if (operation == edge::kEnd && stack.end != stack.begin) [[likely]] {
        advance(edge::end_symbol(stack.end[-1].site));
        pop(stack, time, Exit::closed);
      } else if (operation == edge::kDetach && stack.end != stack.begin) {
        advance(edge::kDetachSymbol);
        pop(stack, time, Exit::detached);
      } else if (operation == edge::kChangeTrack) {
        symbol = &symbols[edge::kChangeTrackSymbol];
        const uint64_t track = bits.code(0);
        if (track >= stacks_.size()) malformed("an index is out of range");
        time = wrapping_add(time, unzigzag(bits.code(edge::kTimeOrder)));
        stack = select(static_cast<uint32_t>(track), stack);
      } else {
        malformed("an edge belongs to no scope");
      }
    }
    put_back(stack);
  }

  const Chunk& chunk_;
  Visitor& visitor_;
  std::vector<StoredStack> stacks_;
  StoredStack* selected_ = nullptr;
};

template <class Visitor>
void replay_scopes(const Chunk& chunk, bool last, Visitor& visitor) {
  EdgeReader<Visitor>(chunk, visitor).replay(last);
}

}  // namespace stepscope::format
