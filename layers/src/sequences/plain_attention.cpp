// Attention and AdditiveAttention: one head, and no projections.
#include <switchyard/layers/attention.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

class PlainAttentionImpl : public BuiltinLayer {
 public:
  explicit PlainAttentionImpl(bool is_additive)
      : PlainAttentionImpl(is_additive, {.use_scale = is_additive}) {}
  PlainAttentionImpl(bool is_additive, layers::AttentionOptions options)
      : BuiltinLayer(options), is_additive_(is_additive), options_(std::move(options)) {}

  std::string class_name() const override {
    return is_additive_ ? "AdditiveAttention" : "Attention";
  }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f("use_scale", options_.use_scale);
    is_additive_ ? f.fixed("score_mode", "dot") : f("score_mode", options_.score_mode);
    f("dropout", options_.dropout);
    f.unless_default("seed", options_.seed);
    f.fixed("causal", false);
  }

  void configure() override {
    position_among("score_mode", options_.score_mode, {"dot", "concat"});
    require(options_.dropout >= 0 && options_.dropout < 1, "dropout must be in [0, 1), got {}",
            options_.dropout);
  }

  void build(const std::vector<Shape>& shapes) override {
    check_count(shapes.size());
    if (options_.use_scale) {
      scale_ = is_additive_ ? add_weight({.shape = {fixed_size(shapes[0], -1)}, .name = "scale"})
                            : add_weight({.initializer = "ones", .name = "scale"});
    }
    if (options_.score_mode == "concat")
      weight_ = add_weight({.initializer = "ones", .name = "concat_score_weight"});
  }

  Tensors call_with(const Tensors& inputs, const CallOptions& options) override {
    refuse_keywords(options, {"use_causal_mask", "return_attention_scores"});
    check_count(inputs.size());
    Tensor scores = scores_of(as_real(inputs[0]), as_real(inputs.back()));
    // A query that sees no key gives the mean of the values, as rounding makes it do in Keras.
    if (const Tensor mask = visible_keys(inputs, options); mask.defined())
      scores = ops::where(mask, scores, scores - 1e9);
    Tensor weights = ops::softmax(scores);
    if (options_.dropout > 0) {
      weights = ops::cond(
          ops::training(), [&] { return ops::dropout(weights, options_.dropout, options_.seed); },
          [&] { return weights; });
    }
    Tensor y = ops::matmul(weights, as_real(inputs[1]));
    if (const Tensor mask = mask_of(inputs[0]); mask.defined())
      y = ops::where(ops::expand_dims(mask, -1), y, 0);
    return options.return_attention_scores ? Tensors{y, weights} : Tensors{y};
  }

 private:
  static void check_count(std::size_t inputs) {
    require(inputs == 2 || inputs == 3, "takes a query, a value and perhaps a key, got {} input(s)",
            inputs);
  }

  Tensor scaled(const Tensor& x) const { return scale_.defined() ? x * scale_ : x; }

  Tensor scores_of(const Tensor& query, const Tensor& key) const {
    require(query.rank() >= 2 && key.rank() >= 2 &&
                compatible(dims_of(query).back(), dims_of(key).back()),
            "the query {} and the key {} need steps, and the same features", dims_of(query),
            dims_of(key));
    if (!is_additive_ && !weight_.defined())
      return scaled(ops::einsum("...qd,...kd->...qk", {query, key}));
    const Tensor pairs = ops::expand_dims(query, -2) + ops::expand_dims(key, -3);
    return is_additive_ ? ops::sum(scaled(ops::tanh(pairs)), -1)
                        : weight_ * ops::sum(ops::tanh(scaled(pairs)), -1);
  }

  static Tensor visible_keys(const Tensors& inputs, const CallOptions& options) {
    Tensor mask = mask_of(inputs[1]);
    if (mask.defined()) mask = ops::expand_dims(mask, -2);
    if (!options.use_causal_mask) return mask;
    const Tensor causal =
        ops::expand_dims(ops::arange(dim(inputs[0], -2)), 1) >= ops::arange(dim(inputs.back(), -2));
    return mask.defined() ? mask & causal : causal;
  }

  bool is_additive_;
  layers::AttentionOptions options_;
  Variable scale_, weight_;
};

}  // namespace

LayerList plain_attention_layers() {
  return {blank<PlainAttentionImpl, false>, blank<PlainAttentionImpl, true>};
}

}  // namespace detail

using namespace detail;

layers::Attention::Attention(AttentionOptions options)
    : Layer(configured<PlainAttentionImpl>(false, std::move(options))) {}

layers::AdditiveAttention::AdditiveAttention(AdditiveAttentionOptions options)
    : Layer(configured<PlainAttentionImpl>(true, AttentionOptions{.use_scale = options.use_scale,
                                                                  .dropout = options.dropout,
                                                                  .seed = options.seed,
                                                                  .trainable = options.trainable,
                                                                  .name = options.name})) {}

}  // namespace switchyard
