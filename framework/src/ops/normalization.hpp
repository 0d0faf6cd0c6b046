#pragma once
// For the pass that lets a batch normalization take in the ops after it.

#include <optional>

#include "ops/images.hpp"

namespace switchyard::detail {

struct NormalizationSpec {
  double epsilon = 0;
  bool by_column = false;  // For the gradient: whether it is that of a batch normalization.

  void fields(AttributeFields& f) { f(epsilon); }
};

// A batch normalization, then a rectifier, then a max pooling of whole pools side by side.
struct FusedNormalizationSpec {
  double epsilon = 0;
  double slope = 1;  // For negative values.
  bool stops_at_zero = false;
  std::optional<double> cap{};
  AxisPair pool{1, 1};

  bool pools() const { return pool != AxisPair{1, 1}; }
};

// Empty unless `node` is a plain batch normalization.
std::optional<double> batch_normalization_epsilon(const Node& node);
// Empty unless `node` is a batch normalization, plain or fused.
std::optional<FusedNormalizationSpec> as_fused_spec(const Node& node);
// Takes (x, gamma, beta). The first outputs are the result, the mean and the variance.
Tensors fused_normalization(const Tensors& inputs, const FusedNormalizationSpec& spec);

}  // namespace switchyard::detail
