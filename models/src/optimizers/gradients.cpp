#include <switchyard/optimizers.hpp>

#include "graph/node.hpp"

namespace switchyard {

using namespace detail;

bool Gradients::contains(const Variable& weight) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) { return entry.first.is(weight); });
}

const Array& Gradients::at(const Variable& weight) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.first.is(weight); });
  require(found != entries_.end(), "weight \"{}\" has no gradient", weight.name());
  return found->second;
}

void Gradients::set(const Variable& weight, const Array& gradient) {
  require(is_real(weight.dtype()), "weight \"{}\" is {}, and has no gradients", weight.name(),
          weight.dtype());
  require(Dims(gradient.shape()) == dims_of(weight),
          "weight \"{}\" has shape {}, but this gradient has {}", weight.name(), dims_of(weight),
          gradient.shape());
  Array own = gradient.astype(weight.dtype());
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.first.is(weight); });
  (found != entries_.end() ? *found : entries_.emplace_back(weight, Array())).second =
      std::move(own);
}

}  // namespace switchyard
