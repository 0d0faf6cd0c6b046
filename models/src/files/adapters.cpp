#include "files/adapters.hpp"

#include <switchyard/ops.hpp>

#include "catalog/catalog.hpp"
#include "ops/composed/axes.hpp"
#include "ops/internal.hpp"
#include "ops/promotion.hpp"
#include "sequences/steps.hpp"

namespace switchyard::detail::adapters {
namespace {

bool has_mask(const Tensor& x) { return mask_of(x).defined(); }

Tensors without_masks(Tensors tensors) {
  for (Tensor& x : tensors) x = with_mask(x, {});
  return tensors;
}

Tensor move_channels(const Tensor& x, int from, int to) {
  return x.rank() < 3 ? x : with_mask(move_axis(x, from, to), mask_of(x));
}

bool has_batch_statistics(const Layer& layer) {
  bool found = false;
  visit_layers(layer, [&](const Layer& part) {
    found = found || state_of(part).class_name == "BatchNormalization";
  });
  return found;
}

}  // namespace

Layer activation_of(const Layer& layer) {
  const auto& children = state_of(layer).children;
  const auto found = std::ranges::find(children, activation_slot, &LayerState::Child::slot);
  return found != children.end() ? found->layer : Layer();
}

Tensors activate_by_layer(const Layer& layer, const Tensors& inputs, const CallOptions& /*options*/,
                          const RunLayer& run) {
  const Tensor y = run(inputs)[0];
  return {with_mask(activation_of(layer)(with_mask(y, {})), mask_of(y))};
}

// Flatten and global pooling give two axes, which stay as they are.
Tensors put_channels_first(const Layer& /*layer*/, const Tensors& inputs,
                           const CallOptions& /*options*/, const RunLayer& run) {
  require(inputs.size() == 1, "takes one input, got {}", inputs.size());
  const Tensor y = run({move_channels(inputs[0], 1, inputs[0].rank() - 1)})[0];
  return {move_channels(y, y.rank() - 1, 1)};
}

Tensors pad_causally(const Layer& layer, const Tensors& inputs, const CallOptions& /*options*/,
                     const RunLayer& run) {
  const Config settings = write_builtin(layer).at("config");
  const Index reach = (settings.at("kernel_size").at(0).integer() - 1) *
                      settings.at("dilation_rate").at(0).integer();
  Tensors padded = inputs;
  padded[0] = ops::pad(inputs[0], {{0, 0}, {reach, 0}, {0, 0}});
  return run(padded);
}

Tensors ignore_masks(const Layer& /*layer*/, const Tensors& inputs, const CallOptions& /*options*/,
                     const RunLayer& run) {
  return run(without_masks(inputs));
}

// Masked values are merged like any others.
Tensors intersect_masks(const Layer& /*layer*/, const Tensors& inputs,
                        const CallOptions& /*options*/, const RunLayer& run) {
  Tensor valid;
  for (const Tensor& x : inputs) {
    if (has_mask(x)) valid = valid.defined() ? valid & mask_of(x) : mask_of(x);
  }
  return {with_mask(run(without_masks(inputs))[0], valid)};
}

// A position is valid only if all its features are.
Tensors concatenate_masks(const Layer& /*layer*/, const Tensors& inputs,
                          const CallOptions& /*options*/, const RunLayer& run) {
  if (std::ranges::none_of(inputs, has_mask)) return run(inputs);
  Tensors entries;
  for (const Tensor& x : inputs) {
    Tensor mask = has_mask(x) ? mask_of(x) : ops::constant(true);
    if (mask.rank() < x.rank()) mask = ops::expand_dims(mask, -1);
    entries.push_back(broadcast_like(mask, x));
  }
  return {with_mask(run(without_masks(inputs))[0], ops::all(run(entries)[0], -1))};
}

// So a row with nothing valid is uniform, and not zero.
Tensors add_mask_to_logits(const Layer& /*layer*/, const Tensors& inputs,
                           const CallOptions& options, const RunLayer& run) {
  const Tensor mask = mask_of(inputs[0]);
  if (!mask.defined()) return run(inputs);
  const Tensor kept = cast_to(options.mask.defined() ? options.mask : mask, float32);
  Tensors logits = inputs;
  logits[0] = inputs[0] + (1 - kept) * -1e9;
  return {with_mask(run(logits)[0], mask)};
}

// Keras 2 weights GroupNormalization's statistics by such a mask.
Tensors refuse_feature_mask(const Layer& /*layer*/, const Tensors& inputs,
                            const CallOptions& /*options*/, const RunLayer& run) {
  require(!has_mask(inputs[0]) || mask_of(inputs[0]).rank() < inputs[0].rank(),
          "a mask with an axis for the features is not supported");
  return run(inputs);
}

// TimeDistributed makes one batch of all steps, and gives the mask that its layer gives.
Tensors take_steps_as_rows(const Layer& layer, const Tensors& inputs,
                           const CallOptions& /*options*/, const RunLayer& /*run*/) {
  require(inputs.size() == 1, "takes one input, got {}", inputs.size());
  const Tensor& x = inputs[0];
  require(x.rank() >= 3, "needs an input of shape (rows, steps, ...), got {}", dims_of(x));
  const Layer inner = state_of(layer).children.at(0).layer;
  Tensor mask = mask_of(x);
  // One flag for each row means something only to batch statistics.
  const bool hands_mask_in =
      mask.defined() && (mask.rank() > 2 || (mask.rank() == 2 && has_batch_statistics(inner)));
  const Tensor y =
      inner(with_mask(steps_as_rows(x), hands_mask_in ? steps_as_rows(mask) : Tensor()));
  if (has_mask(y)) return {with_mask(rows_as_steps(y, x), rows_as_steps(mask_of(y), x))};
  while (mask.defined() && mask.rank() > 2) mask = ops::any(mask, -1);
  return {with_mask(rows_as_steps(y, x), mask)};
}

}  // namespace switchyard::detail::adapters
