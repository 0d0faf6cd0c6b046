#pragma once
// What the layers on sequences and images share. Their `rank` is the count of spatial axes.

#include <switchyard/layers/per_axis.hpp>

#include "base/shapes.hpp"
#include "config/fields.hpp"
#include "ops/images.hpp"

namespace switchyard::detail {

template <>
struct Codec<layers::PerAxis> {
  static Config write(const layers::PerAxis& value) {
    return Codec<std::vector<Index>>::write(value.list);
  }
  static layers::PerAxis read(const Config& config) {
    layers::PerAxis value;
    value.list = Codec<std::vector<Index>>::read(config);
    return value;
  }
};

// Gives `setting` one number for each axis, and checks them.
inline void spell_out(std::string_view name, layers::PerAxis& setting, int rank, Index least = 1) {
  if (setting.list.size() == 1) setting.list.assign(rank, Index{setting.list[0]});
  require(std::ssize(setting.list) == rank, "{} has {} numbers, for {} spatial axes", name,
          setting.list.size(), rank);
  for (const Index value : setting.list) {
    require(value >= least && value <= largest_step, "{} must be from {} to {}, got {}", name,
            least, largest_step, value);
  }
}

// The name as the ops spell it.
inline std::string checked_padding(const std::string& name, bool may_be_causal = false) {
  std::string folded = folded_name(name);
  if (folded == "causal" && may_be_causal) return folded;
  require(folded != "causal", "only Conv1D takes \"causal\" padding");
  if (folded != "valid" && folded != "same") fail_unknown("padding", name, {"valid", "same"});
  return folded;
}

// `x` with `factor` times the size on `axis`, from `pieces`, which has that factor as an axis of
// its own after it.
inline Tensor merge_into_axis(const Tensor& pieces, const Tensor& x, int axis, Index factor) {
  ops::Extents row;
  for (int i = 1; i < x.rank(); ++i) row.push_back(extent_of(x, i));
  const auto [fixed, tensor] = parts_of(row[axis - 1]);
  row[axis - 1] = tensor.defined() ? ops::Extent(tensor * factor) : fixed * factor;
  return reshape_rows(pieces, row);
}

// Each entry of `axis`, which is not the first, `times` times in a row.
inline Tensor repeat_entries(const Tensor& x, int axis, Index times) {
  ops::Extents shape{dim(x, 0)};
  for (int i = 1; i < x.rank(); ++i) shape.push_back(extent_of(x, i));
  shape.insert(shape.begin() + axis + 1, times);
  return merge_into_axis(ops::broadcast_to(ops::expand_dims(x, axis + 1), shape), x, axis, times);
}

}  // namespace switchyard::detail
