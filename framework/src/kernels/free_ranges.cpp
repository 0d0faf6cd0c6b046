#include "kernels/free_ranges.hpp"

#include <algorithm>
#include <utility>

#include "core/random.hpp"

namespace switchyard::detail {
namespace {

using Range = FreeRanges::Range;

bool touch(const Range& a, const Range& b) { return a.end == b.begin && a.chunk == b.chunk; }

bool is_above(int node, int other) { return mix(0, node) > mix(0, other); }

}  // namespace

FreeRanges::FreeRanges() : nodes_(1) {}

void FreeRanges::clear() {
  nodes_.resize(1);
  root_ = spare_ = none;
}

Range FreeRanges::take(int& link, Index bytes) {
  Node& node = nodes_[link];
  Range taken{node.range.chunk, node.range.begin, node.range.end};
  if (nodes_[node.children[before]].largest >= bytes) {
    taken = take(node.children[before], bytes);
  } else if (taken.end - taken.begin < bytes) {
    taken = take(node.children[after], bytes);
  } else if (taken.end - taken.begin > bytes) {
    taken.end = node.range.begin += bytes;
  } else {
    remove(link);
    return taken;
  }
  refresh(link);
  return taken;
}

void FreeRanges::add(const Range& range) {
  // The nodes must not move during the descent.
  if (spare_ == none) {
    constexpr std::size_t usual_ranges = 256;
    nodes_.reserve(usual_ranges);
    nodes_.emplace_back();
    spare_ = static_cast<int>(nodes_.size()) - 1;
  }
  add(root_, range);
}

void FreeRanges::add(int& link, const Range& range) {
  if (link == none) {
    link = std::exchange(spare_, nodes_[spare_].children[0]);
    nodes_[link] = {range, range.end - range.begin};
    return;
  }
  Node& node = nodes_[link];
  if (touch(node.range, range)) {
    node.range.end = range.end;
    absorb_neighbour(node.children[after], after, node.range);
  } else if (touch(range, node.range)) {
    node.range.begin = range.begin;
    absorb_neighbour(node.children[before], before, node.range);
  } else {
    const bool comes_first = range.chunk != node.range.chunk ? range.chunk < node.range.chunk
                                                             : range.begin < node.range.begin;
    const int side = comes_first ? before : after;
    add(node.children[side], range);
    if (const int child = node.children[side]; is_above(child, link)) {
      node.children[side] = std::exchange(nodes_[child].children[1 - side], link);
      refresh(std::exchange(link, child));
    }
  }
  refresh(link);
}

// `link` holds ranges on one side of `range`, of which only the nearest can touch it.
void FreeRanges::absorb_neighbour(int& link, int side, Range& range) {
  if (link == none) return;
  Node& node = nodes_[link];
  if (node.children[1 - side] != none) {
    absorb_neighbour(node.children[1 - side], side, range);
    refresh(link);
  } else if (side == after ? touch(range, node.range) : touch(node.range, range)) {
    range.begin = std::min(range.begin, node.range.begin);
    range.end = std::max(range.end, node.range.end);
    remove(link);
  }
}

void FreeRanges::remove_chunk(int& link, int chunk) {
  if (link == none) return;
  Node& node = nodes_[link];
  if (node.range.chunk == chunk) return remove(link);
  remove_chunk(node.children[chunk < node.range.chunk ? before : after], chunk);
  refresh(link);
}

void FreeRanges::remove(int& link) {
  std::array<int, 2>& children = nodes_[link].children;
  const int rest = joined(children[before], children[after]);
  children[0] = std::exchange(spare_, link);
  link = rest;
}

int FreeRanges::joined(int first, int second) {
  if (first == none || second == none) return first == none ? second : first;
  const int top = is_above(first, second) ? first : second;
  int& inner = nodes_[top].children[top == first ? after : before];
  inner = top == first ? joined(inner, second) : joined(first, inner);
  refresh(top);
  return top;
}

void FreeRanges::refresh(int node) {
  auto& [range, largest, children] = nodes_[node];
  largest = std::max({Index{range.end - range.begin}, nodes_[children[before]].largest,
                      nodes_[children[after]].largest});
}

}  // namespace switchyard::detail
