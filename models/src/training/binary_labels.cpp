#include "training/binary_labels.hpp"

#include "core/elements.hpp"
#include "scores/loss.hpp"

namespace switchyard::detail {
namespace {

bool is_binary_loss(const LossSpec* loss, const Dims& predictions) {
  if (loss == nullptr || loss->binary == LossSpec::Binary::never) return false;
  return loss->binary == LossSpec::Binary::always || predictions.rank() < 2 ||
         predictions.back() == 1;
}

}  // namespace

void check_binary_labels(const ModelGraph& graph, const Objective& objective, std::size_t output,
                         const Array& labels, const Array* weights) {
  const Objective::Head& head = objective.heads[output];
  // Under a mask, padding may hold any label, and only a run tells where it is.
  if (!is_binary_loss(LossSpec::of(head.loss), dims_of(graph.function.results[output])) ||
      graph.layout.mask_positions[output] >= 0)
    return;
  const auto counts = [&](Index i) {
    if (weights == nullptr || weights->size() == 0) return true;
    const Index labels_per_weight = ceil_div(labels.size(), weights->size());
    return element_at(weights->data(), weights->dtype(), i / labels_per_weight) != 0;
  };
  constexpr double rounding = 1e-6;  // As resizing an image leaves.
  visit_dtype(labels.dtype(), [&]<class T>(T) {
    const std::span<const T> values = labels.values<T>();
    for (Index i = 0; i < labels.size(); ++i) {
      const auto label = static_cast<double>(values[i]);
      if ((label < -rounding || label > 1 + rounding) && counts(i)) {
        fail(
            "target \"{}\" holds {}, but binary cross-entropy needs labels from 0 to 1; number two "
            "classes as 0 and 1, or list them with --labels",
            head.name, values[i]);
      }
    }
  });
}

}  // namespace switchyard::detail
