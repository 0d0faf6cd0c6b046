#pragma once

#include <array>
#include <vector>

#include "core/memory.hpp"

namespace switchyard::detail {

// The unused memory of an arena, in order of chunk and address. A long loop's tape leaves gaps
// between its turns by the thousand, so this is a tree (a treap) that knows each part's largest.
class FreeRanges {
 public:
  struct Range {
    int chunk;
    std::byte* begin;
    std::byte* end;
  };

  FreeRanges();
  Index largest() const { return nodes_[root_].largest; }
  // The start of the first range that is large enough. There must be one.
  Range take(Index bytes) { return take(root_, bytes); }
  // It joins its neighbours.
  void add(const Range& range);
  // For a chunk that is free as a whole.
  void remove_chunk(int chunk) { remove_chunk(root_, chunk); }
  void clear();

 private:
  static constexpr int none = 0, before = 0, after = 1;

  struct Node {
    Range range{};
    Index largest = 0;
    std::array<int, 2> children{};
  };

  Range take(int& link, Index bytes);
  void add(int& link, const Range& range);
  void absorb_neighbour(int& link, int side, Range& range);
  void remove_chunk(int& link, int chunk);
  void remove(int& link);
  int joined(int first, int second);
  void refresh(int node);

  std::vector<Node> nodes_;  // The first stands for no node.
  int root_ = none;
  int spare_ = none;  // A list, through the first child.
};

}  // namespace switchyard::detail
