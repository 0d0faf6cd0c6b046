#include <functional>
#include <ostream>
#include <switchyard/shape.hpp>

#include "core/dims.hpp"

namespace switchyard {

using detail::require;

void detail::refuse_dimension(std::int64_t size) {
  fail("a dimension cannot be {}; write sy::None for a free one", size);
}

void detail::refuse_unknown_dimension() {
  fail("this dimension is None until the model runs; ops::shape(x) gives its run-time size");
}

Shape::Shape(std::initializer_list<Dim> dims) {
  for (const Dim dim : dims) push_back(dim);
}

Shape Shape::unknown() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

int Shape::rank() const {
  require(has_rank(), "the rank of this shape is unknown until the model runs");
  return rank_;
}

Dim Shape::operator[](std::int64_t axis) const {
  require(axis >= -rank() && axis < rank_, "shape {} has no axis {}", *this, axis);
  return dims_[axis < 0 ? axis + rank_ : axis];
}

bool Shape::known() const {
  return has_rank() && std::all_of(begin(), end(), std::mem_fn(&Dim::known));
}

std::int64_t Shape::size() const {
  require(known(), "shape {} has no fixed size", *this);
  return detail::Dims(*this).size();
}

void Shape::push_back(Dim dim) {
  require(rank() < max_rank, "a tensor has at most {} axes", max_rank);
  dims_[rank_++] = dim;
}

std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "(unknown rank)";
  std::vector<std::string> sizes;
  for (const Dim dim : shape) sizes.push_back(dim.known() ? std::to_string(dim) : "None");
  return fmt::format("({}{})", detail::join(sizes), shape.rank() == 1 ? "," : "");
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

std::ostream& operator<<(std::ostream& out, Dim dim) {
  return out << (dim.known() ? std::to_string(dim) : "None");
}

}  // namespace switchyard
