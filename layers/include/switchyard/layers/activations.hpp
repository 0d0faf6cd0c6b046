#pragma once
// Activations that have settings or weights. All keep the shape and the mask of their input.

#include <optional>
#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/ops/reductions.hpp>
#include <vector>

namespace switchyard::layers {

struct ReLUOptions {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
  bool trainable = true;
  std::string name{};
};

/// min(x, max_value) above the threshold, and negative_slope * (x - threshold) elsewhere. Throws on
/// a negative setting.
class ReLU : public Layer {
 public:
  explicit ReLU(ReLUOptions options = {});
};

/// x where it is positive, and negative_slope * x elsewhere. Throws on a negative slope.
class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double negative_slope = 0.3, LayerOptions options = {});
};

struct PReLUOptions {
  Initializer alpha_initializer = "zeros";
  Regularizer alpha_regularizer{};
  Constraint alpha_constraint{};
  /// Axes, from 1 on, along which one slope serves. The others need a fixed size.
  std::vector<int> shared_axes{};
  bool trainable = true;
  std::string name{};
};

/// LeakyReLU with a learned slope for each entry of a row.
class PReLU : public Layer {
 public:
  explicit PReLU(PReLUOptions options = {});
};

/// x where it is positive, and alpha * (exp(x) - 1) elsewhere.
class ELU : public Layer {
 public:
  explicit ELU(double alpha = 1, LayerOptions options = {});
};

struct SoftmaxOptions {
  /// With several, the entries of all of them together sum to 1.
  ops::Axes axis = -1;
  bool trainable = true;
  std::string name{};
};

/// Entries that a mask leaves out get 0. The mask broadcasts to the input as in NumPy.
class Softmax : public Layer {
 public:
  explicit Softmax(SoftmaxOptions options = {});
};

}  // namespace switchyard::layers
