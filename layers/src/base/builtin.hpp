#pragma once
// The base of our own layers, which are saved by their settings and not by their ops.

#include "base/state.hpp"
#include "config/fields.hpp"

namespace switchyard::detail {

class BuiltinLayer : public LayerImpl {
 public:
  BuiltinLayer() = default;
  // From an options aggregate that has `trainable` and `name`.
  template <class Options>
  explicit BuiltinLayer(const Options& options) : LayerImpl({options.trainable, options.name}) {
    if constexpr (requires { options.activity_regularizer; })
      state().activity_regularizer = options.activity_regularizer;
  }

  virtual std::string class_name() const = 0;
  virtual std::string module() const { return "keras.layers"; }
  // The layer's own settings. The catalog adds its name and those that layers have in common.
  virtual void fields(Fields& /*f*/) {}
  // Throws on bad settings. Runs after they are given or read, before anything else.
  virtual void configure() {}

  // Inputs carry their masks (see mask_of), and outputs may be given one (see with_mask).
  // The default refuses any keyword and goes on to `call`.
  virtual Tensors call_with(const Tensors& inputs, const CallOptions& options);
  // The default takes one input to `forward`.
  Tensors call(const Tensors& inputs) override;
  virtual Tensor forward(const Tensor& x);
  // Whether the first output gets the first input's mask.
  virtual bool keeps_mask() const { return false; }
  // Whether ops::training() is false inside the layer while it is not trainable.
  virtual bool freezes_to_inference() const { return false; }
  // Whether its settings include `trainable`, `dtype` and `activity_regularizer`.
  virtual bool is_configured_as_real() const { return true; }
  // Keras's other layers would take a text as one element, where ours would see its bytes.
  virtual bool takes_texts() const { return module() != "keras.layers"; }

 protected:
  LayerState& state() const { return LayerAccess::state(*this); }
};

// Makes, checks and wraps a built-in layer. A frozen one freezes the layers that it is given.
template <class T, class... Args>
std::shared_ptr<LayerImpl> configured(Args&&... arguments) {
  auto impl = std::make_shared<T>(std::forward<Args>(arguments)...);
  in_context(impl->class_name(), [&] { impl->configure(); });
  const LayerState& state = LayerAccess::state(*impl);
  for (const LayerState::Child& child : state.children) {
    if (!state.trainable) child.layer.set_trainable(false);
  }
  return impl;
}

// Throws if `options` has a keyword other than `training`, `mask` and those in `accepted`.
void refuse_keywords(const CallOptions& options, const std::vector<std::string>& accepted = {});
// The size of an axis that a weight depends on. Throws, saying so, if it is None.
Index fixed_size(const Shape& shape, int axis);
// Throws unless `x` has, or can have, `size` entries on `axis`.
void check_size(const Tensor& x, int axis, Index size);

}  // namespace switchyard::detail
