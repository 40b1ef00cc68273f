#pragma once

#include <span>
#include <vector>

#include "format/bits.hpp"
#include "format/chunk.hpp"
#include "format/edge_model.hpp"

namespace stepscope::format {

enum class Exit : uint8_t { closed, detached, never_closed };

// Replays a chunk's scopes, beginning with those that were open at its start. The visitor has:
//
//   Frame                            OpenScope, or a struct derived from it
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
      visitor_.select(track);
      push(stacks_[track], scope);
    });
    if (!chunk_.body(RecordType::edges).empty()) decode();
    for (uint32_t track = 0; last && track < stacks_.size(); ++track) {
      Stack& stack = stacks_[track];
      if (!stack.empty()) visitor_.select(track);
      for (; !stack.empty(); stack.pop_back()) {
        const int64_t now = std::max(chunk_.status.now, stack.back().start);
        visitor_.leave(std::span(stack), now, Exit::never_closed);
      }
    }
  }

 private:
  using Stack = std::vector<typename Visitor::Frame>;

  [[gnu::always_inline]] void push(Stack& stack, const OpenScope& scope) {
    static_cast<OpenScope&>(stack.emplace_back()) = scope;
    visitor_.enter(std::span(stack));
  }

  [[gnu::always_inline]] void pop(Stack& stack, int64_t time, Exit exit) {
    const int64_t duration = Chunk::checked_time(time) - stack.back().start;
    if (duration < 0) malformed("a scope ends before it begins");
    visitor_.leave(std::span(stack), time, exit);
    stack.pop_back();
    if (!stack.empty()) stack.back().child_ns = wrapping_add(stack.back().child_ns, duration);
  }

  void decode() {
    ByteReader head(chunk_.body(RecordType::edges));
    uint64_t id = head.uint();
    uint64_t left = head.uint();
    BitReader bits(head.bytes());
    std::vector<edge::Symbol> symbols(edge::symbol_count(chunk_.sites.size()));
    edge::Symbol* symbol = &symbols[edge::kChangeTrackSymbol];
    Stack* stack = nullptr;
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
        time = wrapping_add(time, static_cast<int64_t>(delay));
      };

      if (operation >= edge::kBegin && stack != nullptr) {
        const uint32_t site = operation - edge::kBegin;
        advance(edge::begin_symbol(site));
        push(*stack, {.site = site, .id = id, .start = Chunk::checked_time(time)});
        id += edge::kIdStride;
      } else if (operation < edge::kChangeTrack && stack != nullptr && !stack->empty()) {
        const bool closed = operation == edge::kEnd;
        advance(closed ? edge::end_symbol(stack->back().site) : edge::kDetachSymbol);
        pop(*stack, time, closed ? Exit::closed : Exit::detached);
      } else if (operation == edge::kChangeTrack) {
        symbol = &symbols[edge::kChangeTrackSymbol];
        const uint64_t track = bits.code(0);
        if (track >= stacks_.size()) malformed("an index is out of range");
        time = wrapping_add(time, unzigzag(bits.code(edge::kTimeOrder)));
        stack = &stacks_[track];
        visitor_.select(static_cast<uint32_t>(track));
      } else {
        malformed("an edge belongs to no scope");
      }
    }
  }

  const Chunk& chunk_;
  Visitor& visitor_;
  std::vector<Stack> stacks_;
};

template <class Visitor>
void replay_scopes(const Chunk& chunk, bool last, Visitor& visitor) {
  EdgeReader<Visitor>(chunk, visitor).replay(last);
}

}  // namespace stepscope::format
