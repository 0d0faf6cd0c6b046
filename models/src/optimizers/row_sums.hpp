#pragma once

#include <span>
#include <switchyard/array.hpp>
#include <vector>

#include "core/elements.hpp"

namespace switchyard::detail {

// Sums rows of a table's gradient by their ids, at a cost that does not depend on the table. It
// keeps its memory from one use to the next.
class RowSums {
 public:
  // Forgets all, and makes room for `rows` to be added.
  void begin(const Array& table, Index rows);
  void add(std::span<const Index> ids, const void* values);

  // Each once, in the order that they first came.
  std::span<const Index> ids() const { return ids_; }
  const void* values() const { return values_.data(); }

 private:
  // The entry of `places_` that has this id, or else a free one for it.
  Index& place_of(Index id);

  DType dtype_ = float32;
  Index width_ = 0;
  std::vector<Index> ids_;
  std::vector<double> values_;  // Room for either dtype.
  std::vector<Index> places_;   // A hash table of positions in `ids_`.
};

}  // namespace switchyard::detail
