#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <switchyard/shape.hpp>

#include "core/fail.hpp"

namespace switchyard::detail {

using Index = std::int64_t;

// A size that is unknown while building is negative. Below unknown_size it is a symbol that says
// where the size comes from, which decides what a per-row branch gathers. Even symbols count rows:
// those of the batch, or of one switch's branches. The odd one below each stands for those rows
// reshaped together with other axes.
inline constexpr Index unknown_size = -1;
inline constexpr Index batch_rows = -2;
inline constexpr Index merged_rows = -3;

constexpr bool is_rows(Index size) { return size <= batch_rows; }
constexpr bool is_merged(Index size) { return is_rows(size) && size % 2 != 0; }
// Whether two axes with this symbol are sure to have one size. Merged ones are not.
constexpr bool counts_rows(Index size) { return is_rows(size) && !is_merged(size); }
constexpr Index merged(Index rows) { return is_merged(rows) ? rows : rows - 1; }
Index new_row_symbol();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// The engine's shapes and strides: like Shape, but with the symbols above. Never allocates.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<Index> sizes) {
    for (const Index size : sizes) push_back(size);
  }
  explicit Dims(const Shape& shape);
  static Dims unranked() {
    Dims dims;
    dims.rank_ = -1;
    return dims;
  }
  static Dims filled(int rank, Index size);

  bool ranked() const { return rank_ >= 0; }
  int rank() const { return rank_; }
  Index operator[](int axis) const { return sizes_[axis]; }
  Index& operator[](int axis) { return sizes_[axis]; }
  Index back() const { return sizes_[rank_ - 1]; }
  Index& back() { return sizes_[rank_ - 1]; }
  const Index* begin() const { return sizes_.data(); }
  const Index* end() const { return sizes_.data() + std::max(rank_, 0); }

  void push_back(Index size) {
    require(rank_ < Shape::max_rank, "a tensor has at most {} axes", Shape::max_rank);
    sizes_[rank_++] = size;
  }
  // `axis` as a position, where negative ones count from the end. Throws if there is none.
  int axis(Index axis) const;
  Dims slice(int begin, int end) const;
  Dims without(int axis) const;
  Dims with_inserted(int axis, Index size) const;
  Dims followed_by(const Dims& tail) const;

  bool known() const;
  // The product of the axes from `begin` up to `end`, which must be known.
  Index product(int begin, int end) const {
    Index total = 1;
    for (int i = begin; i < end; ++i) total *= sizes_[i];
    return total;
  }
  // The number of elements. Throws if it is beyond any memory.
  Index size() const;
  // Row-major, in elements.
  Dims strides() const;
  Shape to_shape() const;

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.rank_ != b.rank_) return false;
    for (int i = 0; i < a.rank_; ++i) {
      if (a.sizes_[i] != b.sizes_[i]) return false;
    }
    return true;
  }

 private:
  std::array<Index, Shape::max_rank> sizes_{};
  int rank_ = 0;
};

std::string to_string(const Dims& dims);

// Refuses a shape whose known sizes alone are beyond any memory, before rules multiply them.
void check_bounded(Dims shape);
// Whether two sizes, or shapes, can turn out equal.
constexpr bool compatible(Index a, Index b) { return a < 0 || b < 0 || a == b; }
bool compatible(const Dims& a, const Dims& b);
// The more telling of two sizes that must be equal.
constexpr Index unify(Index a, Index b) {
  if (is_merged(a) && counts_rows(b)) return b;
  if (is_rows(a) || b == unknown_size) return a;
  return is_rows(b) || a == unknown_size ? b : a;
}
// What two alternatives have in common.
Dims common_shape(const Dims& a, const Dims& b);
// NumPy's broadcasting. Throws on a mismatch.
Dims broadcast(const Dims& a, const Dims& b);
// Whether broadcasting `shape` with `other` is sure to give `shape`, in every run that succeeds.
bool never_widens(const Dims& other, const Dims& shape);
// Strides that read `shape` as if it were broadcast to `target`.
Dims broadcast_strides(const Dims& shape, const Dims& target);

// A shape seen as (outer, length, inner) around one axis.
struct AxisSplit {
  Index outer, length, inner;
};
inline AxisSplit split_at(const Dims& shape, int axis) {
  return {shape.product(0, axis), shape[axis], shape.product(axis + 1, shape.rank())};
}

}  // namespace switchyard::detail

template <>
struct fmt::formatter<switchyard::detail::Dims>
    : switchyard::detail::ToStringFormatter<switchyard::detail::Dims> {};
