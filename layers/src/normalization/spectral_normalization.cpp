#include <switchyard/layers/normalization.hpp>

#include "base/call.hpp"
#include "base/families.hpp"
#include "base/shapes.hpp"
#include "ops/effects.hpp"

namespace switchyard {
namespace detail {
namespace {

// Keras divides the kernel in place, and then takes an ordinary step. Here a step may still be
// refused, so the layer runs on the divided kernel, and the difference is added after the update.
class SpectralNormalizationImpl : public BuiltinLayer {
 public:
  explicit SpectralNormalizationImpl(Layer layer = {},
                                     const layers::SpectralNormalizationOptions& options = {})
      : BuiltinLayer(options), layer_(std::move(layer)), iterations_(options.power_iterations) {}

  std::string class_name() const override { return "SpectralNormalization"; }

  void fields(Fields& f) override {
    f.required("layer", layer_);
    f("power_iterations", iterations_);
  }

  void configure() override {
    require(iterations_ > 0, "power_iterations must be positive, got {}", iterations_);
    state().add_child(layer_, "layer");
  }

  Tensor forward(const Tensor& x) override {
    require(is_real(x.dtype()),
            "needs a real input, since Keras gives its result that dtype; cast the {} one",
            x.dtype());
    const Tensor plain = layer_(with_mask(x, {}));
    if (!direction_.defined()) add_direction();
    return ops::cond(
        ops::training(), [&] { return normalized(node_of(plain)); }, [&] { return plain; });
  }

 private:
  void add_direction() {
    const std::vector<Variable>& weights = state_of(layer_).weights;
    require(!weights.empty() && (weights[0].name().ends_with("/kernel") ||
                                 weights[0].name().ends_with("/embeddings")),
            "{} has no kernel", describe(layer_));
    direction_ = add_weight({.shape = {1, dims_of(weights[0]).back()},
                             .initializer = initializers::TruncatedNormal({.stddev = 0.02}),
                             .trainable = false,
                             .name = "vector_u"});
  }

  Tensor normalized(const Node& call) const {
    const Variable kernel = state_of(layer_).weights[0];
    const Tensor values = ops::stop_gradient(kernel);
    const Tensor matrix = ops::reshape(values, {-1, dims_of(kernel).back()});
    Tensor right = direction_, left;
    for (int i = 0; i < iterations_; ++i) {
      left = unit_length(ops::matmul(right, ops::transpose(matrix)), -1, 1e-7);
      right = unit_length(ops::matmul(left, matrix), -1, 1e-7);
    }
    const Tensor is_zero = ops::all(values == 0);
    const Tensor largest = ops::sum(ops::matmul(left, matrix) * right);
    const Tensor divided = values / ops::where(is_zero, 1, largest);
    const Tensor stand_in = ops::custom_gradient(divided, kernel);
    const Rewrite replace = [&](const Node& node, Tensors inputs) {
      if (&node == &node_of(kernel)) return Tensors{stand_in};
      return clone_node(node, std::move(inputs), replace);
    };
    const Tensor y = replay(call.bodies[0], call.copy_of_inputs(), replace)[0];
    return detail::with_update(
        with_update(y, direction_, ops::where(is_zero, direction_, right), 0), kernel,
        divided - values, 0, UpdateKind::shift);
  }

  Layer layer_;
  int iterations_;
  Variable direction_;
};

}  // namespace

LayerList spectral_normalization_layers() { return {blank<SpectralNormalizationImpl>}; }

}  // namespace detail

layers::SpectralNormalization::SpectralNormalization(Layer layer,
                                                     const SpectralNormalizationOptions& options)
    : Layer(detail::configured<detail::SpectralNormalizationImpl>(std::move(layer), options)) {}

}  // namespace switchyard
