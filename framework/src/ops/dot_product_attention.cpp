// The public ops for attention.
#include "ops/dot_product_attention.hpp"

#include <cmath>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/attention.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

struct DotProductSpec {
  bool is_causal = false;
  double scale = 1;

  void fields(AttributeFields& f) {
    f(is_causal);
    f(scale);
  }
  AttentionSpec fused() const {
    return {.scale = scale,
            .ahead = is_causal ? 0 : AttentionSpec::unlimited,
            .blind_queries_average = true};
  }
};

void infer_attended(Inference& in) {
  in.need_reals(0, 3);
  Dims rows{1};
  for (int i = 0; i < in.count(); ++i) {
    require(in.shape(i).rank() == 4, "needs four axes, got shape {}", in.shape(i));
    rows = broadcast(rows, {in.shape(i)[0]});
  }
  in.outputs[0].shape = {rows[0], in.shape(0)[1], in.shape(0)[2], in.shape(2)[3]};
}

Tensor with_four_axes(Tensor x) {
  while (x.rank() < 4) x = ops::expand_dims(x, 0);
  return x;
}

Tensor biased_attention(const Tensors& inputs, const Tensor& bias, const DotProductSpec& spec) {
  const Index group = dims_of(inputs[0])[2] / dims_of(inputs[1])[2];
  const Tensor key = ops::repeat(inputs[1], group, 2);
  Tensor scores = ops::einsum("bqhd,bkhd->bhqk", {inputs[0] * spec.scale, key}) + bias;
  Tensor mask = attention_band(spec.fused(), dim(inputs[0], 1), dim(key, 1));
  if (inputs.size() == 4) mask = mask.defined() ? mask & inputs[3] : inputs[3];
  if (mask.defined()) scores = ops::where(mask, scores, -1e9);
  return ops::einsum("bhqk,bkhd->bqhd", {ops::softmax(scores), ops::repeat(inputs[2], group, 2)});
}

}  // namespace

constinit const OpDef dot_product_attention_op{.name = "dot_product_attention",
                                               .min_inputs = 3,
                                               .max_inputs = 4,
                                               .flags = is_unfoldable,
                                               .saved = &saved_as<DotProductSpec>,
                                               .infer = infer_attended,
                                               .row_wise = never_row_wise};

Tensor as_fused_attention(const Node& node, const Tensors& inputs) {
  return attention(node.attributes.as<DotProductSpec>().fused(),
                   {inputs[0], inputs[1], inputs[2], {inputs.begin() + 3, inputs.end()}});
}

OpList dot_product_attention_ops() { return {&dot_product_attention_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const DotProductAttentionOptions& options) {
  Tensors inputs{query, key, value};
  DType dtype = float32;
  for (const Tensor& x : inputs) {
    require(x.rank() == 4 && dims_of(x)[2] > 0 && dims_of(x)[3] > 0,
            "dot_product_attention: needs (rows, steps, heads, width) with fixed heads and width, "
            "got {}",
            dims_of(x));
    if (x.dtype() == float64) dtype = float64;
  }
  for (Tensor& x : inputs) x = cast_to(x, dtype);
  if (options.mask.defined()) inputs.push_back(with_four_axes(cast_to(options.mask, boolean)));
  const DotProductSpec spec{options.is_causal,
                            options.scale.value_or(1 / std::sqrt(Index{key.shape()[3]}))};
  const Tensor plain = apply(dot_product_attention_op, inputs, spec);
  (void)as_fused_attention(node_of(plain), inputs);  // For its checks.
  return options.bias.defined() ? biased_attention(inputs, options.bias, spec) : plain;
}

Tensor ops::rotary_embedding(const Tensor& x, const RotaryOptions& options) {
  const Index width = x.rank() >= 3 ? dims_of(x).back() : 0;
  require(width > 0 && width % 2 == 0,
          "rotary_embedding: needs (rows, steps, ..., width) with a fixed, even width, got {}",
          dims_of(x));
  require(options.max_wavelength > 0, "rotary_embedding: max_wavelength cannot be {}",
          options.max_wavelength);
  Tensor positions = options.positions.defined() ? options.positions : arange(dim(x, 1));
  require(positions.rank() == 1 || positions.rank() == 2,
          "rotary_embedding: positions must be (steps,) or (rows, steps), got {}",
          dims_of(positions));
  for (int axis = 2; axis < x.rank(); ++axis) positions = expand_dims(positions, -1);
  // A float32 angle would be off by a hundredth at position 100,000.
  const Tensor angles =
      cast(positions, float64) *
      ops::exp(cast(arange(width / 2), float64) *
               (-2 * std::log(options.max_wavelength) / static_cast<double>(width)));
  const Tensor real = as_real(x);
  const Tensor cosine = cast_to(ops::cos(angles), real.dtype());
  const Tensor sine = cast_to(ops::sin(angles), real.dtype());
  std::vector<Range> ranges(x.rank());
  ranges.back() = options.interleaved ? Range{0, {}, 2} : Range{0, width / 2};
  const Tensor a = slice(real, ranges);
  ranges.back() = options.interleaved ? Range{1, {}, 2} : Range{width / 2};
  const Tensor b = slice(real, ranges);
  const Tensors turned{a * cosine - b * sine, b * cosine + a * sine};
  return options.interleaved ? reshape(stack(turned, -1), extents_of(x)) : concatenate(turned, -1);
}

}  // namespace switchyard
