#include "core/dims.hpp"

#include <atomic>

namespace switchyard::detail {

Index new_row_symbol() {
  static constinit std::atomic<Index> last{batch_rows};
  return last -= 2;
}

Dims::Dims(const Shape& shape) {
  if (!shape.has_rank()) {
    rank_ = -1;
    return;
  }
  for (const Dim dim : shape) push_back(dim.known() ? Index{dim} : unknown_size);
}

Dims Dims::filled(int rank, Index size) {
  Dims dims;
  for (int i = 0; i < rank; ++i) dims.push_back(size);
  return dims;
}

int Dims::axis(Index axis) const {
  require(axis >= -rank_ && axis < rank_, "shape {} has no axis {}", *this, axis);
  return static_cast<int>(axis < 0 ? axis + rank_ : axis);
}

Dims Dims::slice(int begin, int end) const {
  Dims part;
  for (int i = begin; i < end; ++i) part.push_back(sizes_[i]);
  return part;
}

Dims Dims::without(int axis) const { return slice(0, axis).followed_by(slice(axis + 1, rank_)); }

Dims Dims::with_inserted(int axis, Index size) const {
  return slice(0, axis).followed_by({size}).followed_by(slice(axis, rank_));
}

Dims Dims::followed_by(const Dims& tail) const {
  Dims joined = *this;
  for (const Index size : tail) joined.push_back(size);
  return joined;
}

bool Dims::known() const {
  return ranked() && std::all_of(begin(), end(), [](Index size) { return size >= 0; });
}

Index Dims::size() const {
  // Empty axes count as 1 here, so that no partial product of an accepted shape overflows.
  constexpr Index limit = Index{1} << 48;
  Index bound = 1;
  for (const Index size : *this) {
    require(!__builtin_mul_overflow(bound, std::max<Index>(size, 1), &bound) && bound <= limit,
            "shape {} is too large", *this);
  }
  return product(0, rank_);
}

Dims Dims::strides() const {
  Dims strides = *this;
  Index stride = 1;
  for (int i = rank_ - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= sizes_[i];
  }
  return strides;
}

Shape Dims::to_shape() const {
  if (!ranked()) return Shape::unknown();
  Shape shape;
  for (const Index size : *this) shape.push_back(size < 0 ? None : Dim(size));
  return shape;
}

std::string to_string(const Dims& dims) { return to_string(dims.to_shape()); }

void check_bounded(Dims shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<Index>(shape[axis], 1);
  (void)shape.size();
}

bool compatible(const Dims& a, const Dims& b) {
  if (!a.ranked() || !b.ranked()) return true;
  return std::ranges::equal(a, b, [](Index x, Index y) { return compatible(x, y); });
}

Dims common_shape(const Dims& a, const Dims& b) {
  if (a.rank() != b.rank()) return Dims::unranked();
  Dims common = a;
  for (int i = 0; i < a.rank(); ++i) {
    if (a[i] != b[i]) common[i] = unknown_size;
  }
  return common;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.rank() >= b.rank() ? a : b;
  const Dims& shorter = a.rank() >= b.rank() ? b : a;
  const int offset = result.rank() - shorter.rank();
  for (int i = 0; i < shorter.rank(); ++i) {
    Index& size = result[offset + i];
    if (shorter[i] == 1) continue;
    require(size == 1 || compatible(size, shorter[i]), "shapes {} and {} do not broadcast", a, b);
    size = size == 1 ? shorter[i] : unify(size, shorter[i]);
  }
  return result;
}

bool never_widens(const Dims& other, const Dims& shape) {
  if (!other.ranked() || other.rank() > std::max(shape.rank(), 0)) return false;
  return std::equal(other.begin(), other.end(), shape.end() - other.rank(),
                    [](Index a, Index b) { return a == 1 || b > 1 || (a == b && counts_rows(a)); });
}

Dims broadcast_strides(const Dims& shape, const Dims& target) {
  Dims strides = Dims::filled(target.rank(), 0);
  const Dims own = shape.strides();
  const int offset = target.rank() - shape.rank();
  for (int i = 0; i < shape.rank(); ++i) strides[offset + i] = shape[i] == 1 ? 0 : own[i];
  return strides;
}

}  // namespace switchyard::detail
