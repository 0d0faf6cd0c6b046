#include "kernels/stream_memory.hpp"

#include "core/memory.hpp"

namespace switchyard::detail {
namespace {

Index plane_count(const RingShape& shape) {
  return (shape.is_shared ? 1 : shape.rows) * shape.lines * shape.planes;
}

Index ring_bytes(const RingShape& shape) {
  return round_up(Dims{plane_count(shape), shape.capacity, shape.entry_bytes}.size(), cache_line);
}

}  // namespace

StreamMemory::StreamMemory(std::vector<RingShape> shapes) : shapes_(std::move(shapes)) {
  Index bytes = 0;
  for (const RingShape& shape : shapes_) bytes += ring_bytes(shape);
  memory_ = allocate(std::max(bytes, cache_line));
  std::byte* next = as_bytes(memory_.get());
  for (const RingShape& shape : shapes_) {
    places_.push_back({next, std::ssize(counts_)});
    next += ring_bytes(shape);
    counts_.resize(counts_.size() + shape.rows + 1);
  }
  next_counts_ = counts_;
  // A page fault would hold up a run. A long cache gets its pages as it fills.
  constexpr Index most_touched = Index{16} << 20;
  if (bytes <= most_touched) zero_bytes(memory_.get(), bytes);
}

void StreamMemory::copy_from(const StreamMemory& other) {
  std::ranges::copy(other.counts_, counts_.begin());
  for (std::size_t ring = 0; ring < shapes_.size(); ++ring) {
    const RingShape& shape = shapes_[ring];
    for (Index plane = 0; plane < plane_count(shape); ++plane) {
      const Index row = shape.is_shared ? shape.rows : plane / (shape.lines * shape.planes);
      const Index used = std::min(counts_[places_[ring].first_count + row], shape.capacity);
      const Index offset = plane * shape.capacity * shape.entry_bytes;
      copy_bytes(places_[ring].entries + offset, other.places_[ring].entries + offset,
                 used * shape.entry_bytes);
    }
  }
}

RingLines::RingLines(const Kernel& k, int ring, const Value& row_ids)
    : shape_(k.context().stream->shapes_[ring]), row_ids_(row_ids.as<int>(), row_ids.size) {
  StreamMemory& memory = *k.context().stream;
  const StreamMemory::Place& place = memory.places_[ring];
  entries_ = place.entries;
  counts_ = memory.counts_.data() + place.first_count;
  next_counts_ = memory.next_counts_.data() + place.first_count;
  for (const int row : row_ids_) {
    require(row < shape_.rows, "has room for the state of only {} rows", shape_.rows);
    require(!shape_.is_shared || counts_[row] == counts_[shape_.rows],
            "all rows share one count of steps, which is {}, but row {} has taken only {} here; "
            "with positions, rows must start together and stay in one branch",
            counts_[shape_.rows], row, counts_[row]);
  }
}

void RingLines::check(Index lines, Index entry_bytes) const {
  require(lines == shape_.lines * (shape_.is_shared ? 1 : std::ssize(row_ids_)) &&
              entry_bytes == shape_.entry_bytes,
          "cannot keep a state whose shape changes from run to run");
}

void RingLines::read(Index line, Index position, Index count, std::byte* target) const {
  const Index first = run_from(position, count);
  copy_bytes(target, at(line, 0, position), first * shape_.entry_bytes);
  copy_bytes(target + first * shape_.entry_bytes, at(line, 0, 0),
             (count - first) * shape_.entry_bytes);
}

void RingLines::append(Index line, const std::byte* source, Index count) const {
  const Index first = run_from(start(line), count);
  copy_bytes(at(line, 0, start(line)), source, first * shape_.entry_bytes);
  copy_bytes(at(line, 0, 0), source + first * shape_.entry_bytes,
             (count - first) * shape_.entry_bytes);
}

void RingLines::advance(Index count) const {
  for (const int row : row_ids_) next_counts_[row] = counts_[row] + count;
  if (shape_.is_shared) next_counts_[shape_.rows] = counts_[shape_.rows] + count;
}

}  // namespace switchyard::detail
