#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "compat/neuralqx/files.hpp"
#include "format/edge_reader.hpp"

namespace stepscope::neuralqx {
namespace {

// Python's JSON reader and writer recurse.
constexpr uint32_t kDeepest = 200;
constexpr size_t kMostNodes = 200'000;
constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

template <class Use>
void for_each_chunk(const read::Capture& capture, Use use) {
  for (size_t index = 0; index < capture.chunks().size(); ++index) {
    capture.with_chunk(index, use);
    capture.release_pages(index);
  }
}

class TreeBuilder {
 public:
  struct Frame : format::OpenScope {
    bool own = false;   // else it is older than the profiler, or another's
    uint32_t node = 0;  // its parent's, unless it is the profiler's own
  };

  Tree tree{.nodes = {Node{.name = "root"}}};

  void add(const Piece& piece) {
    since_ = piece.since;
    detached_.clear();
    foreign_ns_.clear();
    for_each_chunk(piece.process->capture, [&](const format::Chunk& chunk) {
      chunk_ = &chunk;
      sites_.clear();
      for (const format::Site& site : chunk.sites) sites_.push_back({belongs_to(piece, site)});
      format::replay_scopes(chunk, false, *this);
      chunk.for_each_span(false, [&](const format::Span& span) {
        if (!span.detached || span.unclosed || !is_own(span.scope)) return;
        const auto entry = detached_.extract(span.scope.id);
        count(entry ? entry.mapped() : kNone, span.scope, span.duration);
      });
    });
  }

  static void select(uint32_t /*track*/) {}

  void enter(std::span<Frame> stack) {
    Frame& frame = stack.back();
    const uint32_t parent = stack.size() > 1 ? stack[stack.size() - 2].node : 0;
    SiteUse& use = sites_[frame.site];
    frame.own = is_own(frame);
    if (frame.own && use.parent != parent) {
      use.node = child_of(parent, chunk_->sites[frame.site]);
      use.parent = parent;
    }
    frame.node = frame.own ? use.node : parent;
    if (frame.own && frame.node != kNone)
      tree.nodes[frame.node].first_start =
          std::min(tree.nodes[frame.node].first_start, frame.start);
  }

  void leave(std::span<Frame> stack, int64_t time, format::Exit exit) {
    const Frame& frame = stack.back();
    if (!frame.own) {
      const int64_t foreign = time - frame.start - take_own_children_ns(frame);
      if (stack.size() == 1) return;
      int64_t& sum = foreign_ns_[stack[stack.size() - 2].id];
      sum = format::wrapping_add(sum, foreign);
      return;
    }
    if (exit == format::Exit::closed) count(frame.node, frame, time - frame.start);
    if (exit == format::Exit::detached) detached_[frame.id] = frame.node;  // it ends as a span
  }

 private:
  struct SiteUse {
    bool own = false;
    uint32_t parent = kNone;  // where it was last seen
    uint32_t node = kNone;
  };

  [[nodiscard]] bool is_own(const format::OpenScope& scope) const {
    return scope.start >= since_ && sites_[scope.site].own;
  }

  // Of a scope that has ended: its time in this profiler's sections, however deep in another's.
  int64_t take_own_children_ns(const format::OpenScope& scope) {
    const int64_t all = std::max<int64_t>(scope.child_ns, 0);
    if (foreign_ns_.empty()) return all;
    const auto entry = foreign_ns_.extract(scope.id);
    return all - std::clamp<int64_t>(entry ? entry.mapped() : 0, 0, all);
  }

  uint32_t child_of(uint32_t parent, const format::Site& site) {
    if (parent == kNone || tree.nodes[parent].depth == kDeepest) return kNone;
    const std::tuple key(parent, site.name, site.cat);
    if (const auto found = children_.find(key); found != children_.end()) return found->second;
    if (tree.nodes.size() >= kMostNodes) return kNone;
    tree.nodes.push_back({.parent = parent,
                          .depth = tree.nodes[parent].depth + 1,
                          .name = std::string(site.name),
                          .cat = std::string(site.cat)});
    return children_[key] = static_cast<uint32_t>(tree.nodes.size() - 1);
  }

  void count(uint32_t index, const format::OpenScope& scope, int64_t duration) {
    const int64_t exclusive = duration - std::min(take_own_children_ns(scope), duration);
    ++tree.calls;
    if (index == kNone) {
      ++tree.calls_left_out;
      return;
    }
    Node& node = tree.nodes[index];
    node.min_ns = node.calls++ == 0 ? duration : std::min(node.min_ns, duration);
    node.max_ns = std::max(node.max_ns, duration);
    node.inclusive_ns = format::wrapping_add(node.inclusive_ns, duration);
    node.exclusive_ns = format::wrapping_add(node.exclusive_ns, exclusive);
    node.flops += chunk_->sites[scope.site].flops;
    node.bytes += chunk_->sites[scope.site].bytes;
  }

  int64_t since_ = 0;
  const format::Chunk* chunk_ = nullptr;
  std::vector<SiteUse> sites_;
  std::map<std::tuple<uint32_t, std::string_view, std::string_view>, uint32_t> children_;
  std::unordered_map<uint64_t, uint32_t> detached_;
  std::unordered_map<uint64_t, int64_t> foreign_ns_;  // the part of child_ns in others' sections
};

// A chunk is replayed thread by thread, and neuraLQX lists sections in the order of their first
// use.
void order_by_first_use(std::vector<Node>& nodes) {
  nodes.front().first_start = format::kLowest;
  for (Node& node : nodes)
    node.first_start = std::max(node.first_start, nodes[node.parent].first_start);
  std::vector<uint32_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t index) { return nodes[index].first_start; });
  std::vector<uint32_t> place(nodes.size());
  std::vector<Node> ordered;
  for (const uint32_t index : order) {
    place[index] = static_cast<uint32_t>(ordered.size());
    ordered.push_back(std::move(nodes[index]));
    ordered.back().parent = place[ordered.back().parent];
  }
  nodes = std::move(ordered);
}

}  // namespace

bool belongs_to(const Piece& piece, const format::Site& site) {
  if (site.args.find(kProfilerArg) != std::string_view::npos) {
    for (const base::Arg& arg : base::parse_args(site.args)) {
      if (arg.name == kProfilerArg) return arg.value == std::to_string(piece.profiler);
    }
  }
  return piece.profiler == 0;
}

std::vector<std::pair<int64_t, std::string>> find_events(const read::Process& process,
                                                         std::string_view name) {
  std::vector<std::pair<int64_t, std::string>> found;
  for_each_chunk(process.capture, [&](const format::Chunk& chunk) {
    for (const format::Event& event : chunk.events()) {
      if (event.name == name) found.emplace_back(event.time, base::valid_utf8(event.args));
    }
  });
  return found;
}

Tree build_tree(Pieces pieces) {
  TreeBuilder builder;
  for (const Piece& piece : pieces) builder.add(piece);
  order_by_first_use(builder.tree.nodes);
  for (Node& node : builder.tree.nodes) {
    node.name = base::valid_utf8(node.name);
    node.cat = base::valid_utf8(node.cat);
  }
  return std::move(builder.tree);
}

}  // namespace stepscope::neuralqx
