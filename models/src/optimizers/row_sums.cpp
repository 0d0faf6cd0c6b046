#include "optimizers/row_sums.hpp"

#include <bit>

#include "kernels/accumulate.hpp"

namespace switchyard::detail {
namespace {

constexpr Index vacant = -1;

}  // namespace

void RowSums::begin(const Array& table, Index rows) {
  dtype_ = table.dtype();
  width_ = table.shape()[1];
  const Index most = std::min<Index>(rows, table.shape()[0]);
  ids_.clear();
  ids_.reserve(most);
  const Index room = ceil_div(most * width_ * bytes_of(dtype_), sizeof(double));
  if (room > std::ssize(values_)) values_.resize(room);
  places_.assign(std::bit_ceil(static_cast<std::size_t>(2 * most)), vacant);
}

Index& RowSums::place_of(Index id) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const std::size_t mask = places_.size() - 1;
  std::size_t entry = static_cast<std::uint64_t>(id) * golden_ratio >> 32 & mask;
  while (places_[entry] != vacant && ids_[places_[entry]] != id) entry = (entry + 1) & mask;
  return places_[entry];
}

void RowSums::add(std::span<const Index> ids, const void* values) {
  const Index bytes = width_ * bytes_of(dtype_);
  const std::byte* row = as_bytes(values);
  std::byte* sums = as_bytes(values_.data());
  for (const Index id : ids) {
    if (Index& place = place_of(id); place != vacant) {
      add_arrays(dtype_, sums + place * bytes, row, sums + place * bytes, width_);
    } else {
      place = std::ssize(ids_);
      ids_.push_back(id);
      copy_bytes(sums + place * bytes, row, bytes);
    }
    row += bytes;
  }
}

}  // namespace switchyard::detail
