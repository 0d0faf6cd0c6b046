// Keras's ops on images and for attention.
#include <switchyard/ops.hpp>

#include "files/op_call.hpp"

namespace switchyard::detail {
namespace {

ops::PerAxis per_axis(OpCall& c, const char* key) {
  ops::PerAxis setting;
  setting.list = c.get<std::vector<Index>>(key);
  return setting;
}

// The settings that the window ops have in common.
struct Windows {
  explicit Windows(OpCall& c)
      : x(c.tensor("inputs")),
        strides(per_axis(c, "strides")),
        padding(c.get<std::string>("padding", "valid")) {
    c.fixed("data_format", "channels_last");
  }

  Tensor x;
  ops::PerAxis strides;
  std::string padding;
};

template <decltype(&ops::max_pool) pool>
Tensor pooled(OpCall& c) {
  const Windows w(c);
  return pool(w.x, per_axis(c, "pool_size"), w.strides, w.padding);
}

template <decltype(&ops::conv) conv>
Tensor convolved(OpCall& c) {
  const Windows w(c);
  return conv(w.x, c.tensor("kernel"), w.strides, w.padding, per_axis(c, "dilation_rate"));
}

Tensor separable_conv(OpCall& c) {
  const Windows w(c);
  const Tensor y = ops::depthwise_conv(w.x, c.tensor("depthwise_kernel"), w.strides, w.padding,
                                       per_axis(c, "dilation_rate"));
  return ops::conv(y, c.tensor("pointwise_kernel"));
}

Tensor conv_transpose(OpCall& c) {
  const Windows w(c);
  return ops::conv_transpose(w.x, c.tensor("kernel"), w.strides, w.padding,
                             per_axis(c, "output_padding"), per_axis(c, "dilation_rate"));
}

Tensor resize(OpCall& c) {
  c.fixed("data_format", "channels_last");
  c.fixed("fill_mode", "constant");
  const auto size = c.need<std::vector<Index>>("size");
  require(size.size() == 2, "size must be a height and a width");
  const ops::image::ResizeOptions options{
      c.get<std::string>("interpolation", "bilinear"), c.get("antialias", false),
      c.get("crop_to_aspect_ratio", false), c.get("pad_to_aspect_ratio", false),
      c.get("fill_value", 0.0)};
  const Tensor images = c.tensor("images");
  const Tensor y = ops::image::resize(images, size[0], size[1], options);
  return y.dtype() == images.dtype() ? y : ops::cast(ops::round(y), images.dtype());
}

Tensor dot_product_attention(OpCall& c) {
  (void)c.get<Config>("flash_attention");
  c.fixed("attn_logits_soft_cap", {});
  const Tensors inputs{c.tensor("query"), c.tensor("key"), c.tensor("value")};
  const auto optional = [&](const char* keyword) {
    const Config& value = c.next(keyword);
    return value.is_null() ? Tensor() : c.to_tensor(value);
  };
  const ops::DotProductAttentionOptions options{optional("bias"), optional("mask"),
                                                read_as<std::optional<double>>(c.next("scale")),
                                                c.get("is_causal", false)};
  return ops::dot_product_attention(inputs[0], inputs[1], inputs[2], options);
}

}  // namespace

OpRule layer_op_rule(const std::string& name) {
  constexpr std::array<std::pair<std::string_view, OpRule>, 8> rules{
      {{"AveragePool", pooled<ops::average_pool>},
       {"Conv", convolved<ops::conv>},
       {"ConvTranspose", conv_transpose},
       {"DepthwiseConv", convolved<ops::depthwise_conv>},
       {"DotProductAttention", dot_product_attention},
       {"MaxPool", pooled<ops::max_pool>},
       {"Resize", resize},
       {"SeparableConv", separable_conv}}};
  for (const auto& [spelling, rule] : rules) {
    if (spelling == name) return rule;
  }
  return nullptr;
}

}  // namespace switchyard::detail
