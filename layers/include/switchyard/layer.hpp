#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/constraints.hpp>
#include <switchyard/initializers.hpp>
#include <switchyard/regularizers.hpp>
#include <switchyard/variable.hpp>
#include <utility>
#include <vector>

namespace switchyard {

namespace detail {
struct LayerState;
struct LayerAccess;
}  // namespace detail

struct LayerOptions {
  bool trainable = true;
  std::string name{};
};

struct WeightOptions {
  Shape shape{};
  Initializer initializer = "glorot_uniform";
  DType dtype = float32;
  bool trainable = true;
  Regularizer regularizer{};
  Constraint constraint{};
  std::string name = "weight";
};

/// The keyword arguments of a call. A layer throws on one that it does not take.
struct CallOptions {
  /// Fixes `ops::training()` inside this call.
  std::optional<bool> training{};
  /// Replaces the mask that travels with the first input.
  Tensor mask{};
  /// For recurrent layers.
  Tensors initial_state{};
  /// For attention.
  Tensor query_mask{};
  Tensor value_mask{};
  Tensor key_mask{};
  Tensor attention_mask{};
  bool return_attention_scores = false;
  bool use_causal_mask = false;
};

/// The base of a user's own layer; wrap it with `make_layer<T>(...)`. Layers and variables that
/// `call` uses are tracked. A saved model holds the ops that `call` made, so loading needs no code.
class LayerImpl {
 public:
  explicit LayerImpl(LayerOptions options = {});
  virtual ~LayerImpl();
  LayerImpl(const LayerImpl&) = delete;
  LayerImpl& operator=(const LayerImpl&) = delete;

  /// Runs once, before the first call, with the shape of each input.
  virtual void build(const std::vector<Shape>& shapes);
  /// Runs each time that the layer is called on symbolic tensors, never during `fit` or `predict`.
  virtual Tensors call(const Tensors& inputs) = 0;

 protected:
  Variable add_weight(const WeightOptions& options);
  /// In `call`: adds the sum of `loss` to the model's loss, in steps that use this call's first
  /// output. In a per-row branch it is weighted by the branch's share of the rows.
  void add_loss(const Tensor& loss);

  /// The boolean mask that came with an input of `call`; undefined if none did.
  static Tensor mask_of(const Tensor& input);
  /// `output` with `mask`, for `call` to return. The result of an op has no mask.
  static Tensor with_mask(const Tensor& output, const Tensor& mask);
  /// Passes `output` on. After each training step that used the result, the non-trainable
  /// `statistic` becomes `momentum * statistic + (1 - momentum) * value`.
  static Tensor with_update(const Tensor& output, const Variable& statistic, const Tensor& value,
                            double momentum);
  /// Passes `output` on. After each run that used the result, the non-trainable `state` becomes
  /// `value`. `reset_states` zeroes it, and each Predictor has its own.
  static Tensor with_state(const Tensor& output, const Variable& state, const Tensor& value);

 private:
  friend struct detail::LayerAccess;
  std::unique_ptr<detail::LayerState> state_;
};

/// A shared handle: copies are the same layer, with the same weights.
class Layer {
 public:
  /// Stands for no layer. Using it throws.
  Layer() = default;
  explicit Layer(std::shared_ptr<LayerImpl> impl);

  bool defined() const { return impl_ != nullptr; }
  bool is(const Layer& other) const { return impl_ == other.impl_; }

  /// Applies the layer, making its weights the first time. Throws if it has several outputs.
  template <std::convertible_to<Tensor>... Rest>
  Tensor operator()(const Tensor& input, const Rest&... more) const {
    return (*this)(Tensors{input, more...});
  }
  Tensor operator()(const Tensor& input, const CallOptions& options) const {
    return (*this)(Tensors{input}, options);
  }
  Tensor operator()(const Tensor& first, const Tensor& second, const CallOptions& options) const {
    return (*this)(Tensors{first, second}, options);
  }
  Tensor operator()(const Tensors& inputs, const CallOptions& options = {}) const;
  /// The same, for any number of outputs.
  Tensors call(const Tensors& inputs, const CallOptions& options = {}) const;

  const std::string& name() const;
  bool trainable() const;
  /// Also sets the layers inside. A BatchNormalization that is not trainable uses its moving
  /// statistics. It takes effect at the next step, with no new `compile`.
  void set_trainable(bool trainable) const;

  /// Its own weights, then those of the layers inside; each once. Empty before the first call.
  std::vector<Variable> weights() const;
  std::vector<Variable> trainable_weights() const;
  std::int64_t count_params() const;
  /// Copies, in the order of `weights()`.
  std::vector<Array> get_weights() const;
  /// Throws, and changes nothing, unless the count and every shape match.
  void set_weights(const std::vector<Array>& values) const;

 private:
  friend struct detail::LayerAccess;
  std::shared_ptr<LayerImpl> impl_;
};

template <std::derived_from<LayerImpl> T, class... Args>
Layer make_layer(Args&&... arguments) {
  return Layer(std::make_shared<T>(std::forward<Args>(arguments)...));
}

}  // namespace switchyard
