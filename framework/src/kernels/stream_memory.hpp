#pragma once
// What a stream keeps from run to run. All of it is in rings, which hold one entry for each
// position. A run writes only beyond the entries that a later one may read, so it takes effect when
// the counts are committed, and never in part.

#include <memory>
#include <span>
#include <vector>

#include "kernels/kernel.hpp"

namespace switchyard::detail {

struct RingShape {
  Index rows = 0;   // Each counts its own positions.
  Index lines = 0;  // Of each row, or of all if they are shared.
  bool is_shared = false;
  Index planes = 1;  // Of each line. A plane's entries lie side by side.
  Index capacity = 0;
  Index entry_bytes = 0;

  bool operator==(const RingShape& other) const = default;
};

class StreamMemory {
 public:
  explicit StreamMemory(std::vector<RingShape> shapes);

  const std::vector<RingShape>& shapes() const { return shapes_; }
  // Copies only the entries that are in use. Both have the same shapes.
  void copy_from(const StreamMemory& other);
  void reset() { std::ranges::fill(counts_, 0); }
  void begin_run() { std::ranges::copy(counts_, next_counts_.begin()); }
  void commit() { counts_.swap(next_counts_); }

 private:
  friend class RingLines;

  struct Place {
    std::byte* entries;
    Index first_count;  // Those of the rows, then that of the shared lines.
  };

  std::vector<RingShape> shapes_;
  std::vector<Place> places_;
  std::vector<Index> counts_, next_counts_;
  std::shared_ptr<void> memory_;
};

// The lines of one ring that a step works on: those of the rows that it runs, in their order.
class RingLines {
 public:
  // `row_ids` numbers those rows within the stream.
  RingLines(const Kernel& k, int ring, const Value& row_ids);

  const RingShape& shape() const { return shape_; }
  // Throws unless the step has the lines and the entries that the ring was made for.
  void check(Index lines, Index entry_bytes) const;
  // The position of this run's first entry.
  Index start(Index line) const { return counts_[count_of(line)]; }
  std::byte* at(Index line, Index plane, Index position) const {
    const Index own = shape_.is_shared ? line : count_of(line) * shape_.lines + line % shape_.lines;
    return entries_ +
           ((own * shape_.planes + plane) * shape_.capacity + position % shape_.capacity) *
               shape_.entry_bytes;
  }
  // How many of `count` entries from `position` on lie side by side.
  Index run_from(Index position, Index count) const {
    return std::min(count, shape_.capacity - position % shape_.capacity);
  }
  // For a ring of one plane.
  void read(Index line, Index position, Index count, std::byte* target) const;
  void append(Index line, const std::byte* source, Index count) const;
  // Moves every line on, if the run succeeds.
  void advance(Index count) const;

 private:
  Index count_of(Index line) const {
    return shape_.is_shared ? shape_.rows : row_ids_[line / shape_.lines];
  }

  const RingShape& shape_;
  std::span<const int> row_ids_;
  std::byte* entries_;
  const Index* counts_;
  Index* next_counts_;
};

}  // namespace switchyard::detail
