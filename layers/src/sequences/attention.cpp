#include "ops/attention.hpp"

#include <cmath>
#include <numeric>
#include <switchyard/layers/attention.hpp>
#include <switchyard/ops.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"
#include "ops/internal.hpp"
#include "weights/fans.hpp"

namespace switchyard {
namespace detail {
namespace {

using Options = layers::MultiHeadAttentionOptions;

// A Dense layer from the last `bound_axes` axes to those of `produced`.
class Projection : public BuiltinLayer {
 public:
  Projection(const Options& options, int bound_axes, const Dims& produced,
             ActivationFunction activation)
      : BuiltinLayer(options),
        options_(options),
        bound_axes_(bound_axes),
        produced_(produced),
        activation_(std::move(activation)) {}

  std::string class_name() const override { return "Projection"; }

  void build(const std::vector<Shape>& shapes) override {
    bound_ = {};
    for (int axis = -bound_axes_; axis < 0; ++axis) bound_.push_back(fixed_size(shapes[0], axis));
    const Shape shape = bound_.followed_by(produced_).to_shape();
    kernel_ = state().add_weight(
        {.shape = shape,
         .regularizer = options_.kernel_regularizer,
         .constraint = options_.kernel_constraint,
         .name = "kernel"},
        [&] { return draw_with_fans(options_.kernel_initializer, shape, shape, bound_axes_); });
    if (!options_.use_bias) return;
    bias_ = add_weight({.shape = produced_.to_shape(),
                        .initializer = options_.bias_initializer,
                        .regularizer = options_.bias_regularizer,
                        .constraint = options_.bias_constraint,
                        .name = "bias"});
  }

  // As a plain matrix product, so that the bias fuses into it.
  Tensor forward(const Tensor& x) override {
    check_size(x, -1, bound_.back());
    const auto reshaped = [&](const Tensor& values, const Dims& tail) {
      ops::Extents shape;
      for (int axis = 0; axis < x.rank() - bound_axes_; ++axis) shape.emplace_back(dim(x, axis));
      shape.insert(shape.end(), tail.begin(), tail.end());
      return ops::reshape(values, shape);
    };
    const Tensor y = ops::matmul(reshaped(x, {bound_.size()}),
                                 ops::reshape(kernel_, {bound_.size(), produced_.size()}));
    return reshaped(activation_(bias_.defined() ? y + ops::reshape(bias_, {-1}) : y), produced_);
  }

 private:
  Options options_;
  int bound_axes_;
  Dims bound_, produced_;
  ActivationFunction activation_;
  Variable kernel_, bias_;
};

// The einsum letters of a projected query, of a projected key or value, and of the scores.
struct Subscripts {
  Subscripts(int rank, const std::vector<int>& axes)
      : query(std::string("abcdefgh").substr(0, rank)), source(query) {
    std::string from, to;
    for (const int axis : axes) {
      source[axis] = static_cast<char>('i' + axis);
      from += query[axis];
      to += source[axis];
    }
    for (int axis = 0; axis + 1 < rank; ++axis) {
      if (query[axis] == source[axis]) scores += query[axis];
    }
    scores += from + to;
  }

  std::string query, source, scores;
};

class AttentionImpl : public BuiltinLayer {
 public:
  explicit AttentionImpl(Index num_heads = 0, Index key_dim = 0, Options options = {},
                         std::optional<Index> key_heads = {})
      : BuiltinLayer(options),
        key_heads_(key_heads),
        num_heads_(num_heads),
        key_dim_(key_dim),
        options_(std::move(options)) {}

  std::string class_name() const override {
    return key_heads_ ? "GroupQueryAttention" : "MultiHeadAttention";
  }

  void fields(Fields& f) override {
    f.required(key_heads_ ? "num_query_heads" : "num_heads", num_heads_);
    f.required(key_heads_ ? "head_dim" : "key_dim", key_dim_);
    key_heads_ ? f.required("num_key_value_heads", *key_heads_)
               : f("value_dim", options_.value_dim);
    f("dropout", options_.dropout);
    f("use_bias", options_.use_bias);
    f.unless_default("output_shape", options_.output_shape);
    f.unless_default("attention_axes", options_.attention_axes);
    f.unless_default("sliding_window", options_.sliding_window);
    f("kernel_initializer", options_.kernel_initializer);
    f("bias_initializer", options_.bias_initializer);
    f("kernel_regularizer", options_.kernel_regularizer);
    f("bias_regularizer", options_.bias_regularizer);
    f.unless_default("activity_regularizer", options_.activity_regularizer);
    f("kernel_constraint", options_.kernel_constraint);
    f("bias_constraint", options_.bias_constraint);
    f.unless_default("use_gate", options_.use_gate);
    f.unless_default("seed", options_.seed);
    f.unless_default("blind_queries_average", blind_queries_average_);
    f.ignored("flash_attention");
  }

  void configure() override {
    const auto check_positive = [](const char* name, Index value) {
      require(value > 0, "{} must be positive, got {}", name, value);
    };
    check_positive("num_heads", num_heads_);
    check_positive("key_dim", key_dim_);
    check_positive("value_dim", options_.value_dim.value_or(1));
    check_positive("sliding_window", options_.sliding_window.value_or(1));
    for (const Index size : options_.output_shape) check_positive("output_shape", size);
    require(options_.dropout >= 0 && options_.dropout < 1, "dropout must be in [0, 1), got {}",
            options_.dropout);
    if (key_heads_) {
      require(*key_heads_ > 0 && num_heads_ % *key_heads_ == 0,
              "{} query heads do not make {} equal groups", num_heads_, *key_heads_);
      require(
          !options_.value_dim && options_.output_shape.empty() && options_.attention_axes.empty(),
          "has no value_dim, output_shape or attention_axes");
    }
    state().activity_regularizer = {};  // The projections apply it.
  }

  void build(const std::vector<Shape>& shapes) override {
    check_count(shapes.size());
    const Dims produced = options_.output_shape.empty() ? Dims{fixed_size(shapes[0], -1)}
                                                        : Dims(Shape(options_.output_shape));
    const Index key_heads = key_heads_.value_or(num_heads_);
    const Index value_dim = options_.value_dim.value_or(key_dim_);
    const std::string prefix = key_heads_ ? "_" : "";  // As Keras names its attributes.
    query_ = add_projection("query", prefix + "query_dense", 1, {num_heads_, key_dim_});
    key_ = add_projection("key", prefix + "key_dense", 1, {key_heads, key_dim_});
    if (options_.use_gate)
      gate_ = add_projection("gate", "_gate_dense", 1, {num_heads_, value_dim}, "sigmoid");
    value_ = add_projection("value", prefix + "value_dense", 1, {key_heads, value_dim});
    output_ = add_projection("attention_output", prefix + "output_dense", 2, produced);
  }

  Tensors call_with(const Tensors& inputs, const CallOptions& options) override {
    refuse_keywords(options, {"query_mask", "value_mask", "key_mask", "attention_mask",
                              "use_causal_mask", "return_attention_scores"});
    check_count(inputs.size());
    const Tensor& query = inputs[0];
    const Tensor& value = inputs[1];
    const Tensor& key = inputs.back();
    require(query.rank() == value.rank() && key.rank() == value.rank() &&
                compatible(dims_of(key).without(key.rank() - 1),
                           dims_of(value).without(key.rank() - 1)),
            "the query {}, value {} and key {} must have one rank, and the last two the same steps",
            dims_of(query), dims_of(value), dims_of(key));
    const std::vector<int> axes = attention_axes(query.rank());
    const AttentionSpec spec = spec_for(options);
    // The projections draw their first weights in this order.
    const Tensor queries = query_(query);
    const Tensor keys = key_(key);
    const Tensor gate = options_.use_gate ? gate_(query) : Tensor();
    const AttentionInputs projected{queries, keys, value_(value), masks_for(inputs, options),
                                    options_.seed};
    const bool is_masked = !projected.masks.empty() || spec.behind != AttentionSpec::unlimited ||
                           spec.ahead != AttentionSpec::unlimited;
    const bool is_one_sequence =
        query.rank() == 3 ||
        (!is_masked && std::ssize(axes) == query.rank() - 2 && std::ranges::is_sorted(axes));
    Tensors outputs = is_one_sequence && !options.return_attention_scores
                          ? Tensors{fused(spec, projected)}
                          : with_scores(spec, projected, axes);
    outputs[0] = with_mask(output_(gate.defined() ? outputs[0] * gate : outputs[0]),
                           mask_for(query, options.query_mask));
    outputs.resize(options.return_attention_scores ? 2 : 1);
    return outputs;
  }

 private:
  static void check_count(std::size_t inputs) {
    require(inputs == 2 || inputs == 3, "takes a query, a value and perhaps a key, got {} input(s)",
            inputs);
  }

  static Tensor mask_for(const Tensor& input, const Tensor& given) {
    return given.defined() ? cast_to(given, boolean) : mask_of(input);
  }

  Layer add_projection(const std::string& name, std::string slot, int bound_axes,
                       const Dims& produced, const ActivationFunction& activation = {}) {
    Options options = options_;
    options.trainable = state().trainable;
    options.name = state().name + "/" + name;
    Layer layer(configured<Projection>(options, bound_axes, produced, activation));
    state_of(layer).weight_source = state().weight_source;
    state().add_child(layer, std::move(slot));
    return layer;
  }

  std::vector<int> attention_axes(int rank) const {
    require(rank >= 3, "needs inputs of shape (rows, steps, features), got rank {}", rank);
    std::vector<int> axes = options_.attention_axes;
    if (axes.empty()) {
      axes.resize(rank - 2);
      std::iota(axes.begin(), axes.end(), 1);
    }
    for (int& axis : axes) {
      if (axis < 0) axis += rank;
      require(axis > 0 && axis < rank - 1 && std::ranges::count(axes, axis) == 1,
              "attention_axes must be distinct, and between the first and the last of {} axes",
              rank);
    }
    return axes;
  }

  AttentionSpec spec_for(const CallOptions& options) const {
    AttentionSpec spec{.scale = 1 / std::sqrt(static_cast<double>(key_dim_))};
    if (options_.sliding_window)
      spec.behind = spec.ahead = std::min(*options_.sliding_window - 1, AttentionSpec::unlimited);
    if (options.use_causal_mask) spec.ahead = 0;
    // As in Keras, where that depends on which of its two implementations runs.
    spec.blind_queries_average = blind_queries_average_ || options_.dropout == 0;
    return spec;
  }

  // They broadcast against each other, and end in the axes of the queries and the keys.
  static Tensors masks_for(const Tensors& inputs, const CallOptions& options) {
    Tensors masks;
    const auto add_along = [&](const Tensor& mask, int new_axis) {
      if (mask.defined()) masks.push_back(ops::expand_dims(mask, new_axis));
    };
    add_along(mask_for(inputs[0], options.query_mask), -1);
    add_along(mask_for(inputs[1], options.value_mask), -2);
    if (inputs.size() == 3 || options.key_mask.defined())
      add_along(mask_for(inputs.back(), options.key_mask), -2);
    if (options.attention_mask.defined()) masks.push_back(cast_to(options.attention_mask, boolean));
    return masks;
  }

  // Gives masks the rank of the scores, with the new axes in front of the attended ones.
  static Tensors aligned(Tensors masks, int scores_rank, int attended_axes) {
    int rank = 0;
    for (const Tensor& mask : masks) rank = std::max(rank, mask.rank());
    for (Tensor& mask : masks) {
      while (mask.rank() < rank) mask = ops::expand_dims(mask, 0);
      while (mask.rank() < scores_rank)
        mask = ops::expand_dims(mask, std::max(0, mask.rank() - 2 * attended_axes));
    }
    return masks;
  }

  // Merges the axes between the rows and the heads.
  static Tensor as_sequence(const Tensor& x) {
    if (x.rank() == 4) return x;
    Tensor steps = dim(x, 1);
    for (int axis = 2; axis < x.rank() - 2; ++axis) steps = steps * dim(x, axis);
    return ops::reshape(x, {dim(x, 0), steps, x.shape()[-2], x.shape()[-1]});
  }

  Tensor fused(const AttentionSpec& spec, const AttentionInputs& projected) const {
    const AttentionInputs inputs{as_sequence(projected.query), as_sequence(projected.key),
                                 as_sequence(projected.value), aligned(projected.masks, 4, 1),
                                 projected.dropout_seed};
    AttentionSpec dropping = spec;
    dropping.dropout = options_.dropout;
    dropping.blind_queries_average = false;
    // The fused op cannot both drop and average.
    const bool needs_scores = blind_queries_average_ && !projected.masks.empty();
    const Tensor heads = with_dropout(
        [&] {
          return needs_scores ? with_scores(spec, projected, {1})[0] : attention(dropping, inputs);
        },
        [&] { return attention(spec, inputs); });
    if (projected.query.rank() == 4) return heads;
    ops::Extents shape = extents_of(projected.query);
    shape.front() = dim(heads, 0);
    shape.back() = heads.shape()[-1];
    return ops::reshape(heads, shape);
  }

  // The heads and the scores, over any axes.
  Tensors with_scores(const AttentionSpec& spec, const AttentionInputs& projected,
                      const std::vector<int>& axes) const {
    const int count = static_cast<int>(axes.size());
    const Subscripts letters(projected.query.rank(), axes);
    const Index group = num_heads_ / key_heads_.value_or(num_heads_);
    Tensor scores =
        ops::einsum(letters.query + "," + letters.source + "->" + letters.scores,
                    {projected.query * spec.scale, ops::repeat(projected.key, group, -2)});
    Tensors masks = projected.masks;
    const Tensor band = attention_band(spec, dim(projected.query, 1), dim(projected.key, 1));
    if (band.defined()) masks.push_back(band);
    Tensor mask;
    for (const Tensor& one : aligned(masks, scores.rank(), count))
      mask = mask.defined() ? mask & one : one;
    std::vector<int> attended(count);
    std::iota(attended.begin(), attended.end(), -count);
    scores = softmax_over(mask.defined() ? ops::where(mask, scores, -1e9) : scores, attended);
    if (mask.defined() && !blind_queries_average_) scores = ops::where(mask, scores, 0);
    const Tensor dropped =
        with_dropout([&] { return ops::dropout(scores, options_.dropout, options_.seed); },
                     [&] { return scores; });
    return {ops::einsum(letters.scores + "," + letters.source + "->" + letters.query,
                        {dropped, ops::repeat(projected.value, group, -2)}),
            scores};
  }

  Tensor with_dropout(const auto& dropping, const auto& plain) const {
    return options_.dropout == 0 ? plain() : ops::cond(ops::training(), dropping, plain);
  }

  std::optional<Index> key_heads_;  // Of a GroupQueryAttention.
  Index num_heads_, key_dim_;
  Options options_;
  bool blind_queries_average_ = false;  // Always, as in Keras 2. Only a file sets it.
  Layer query_, key_, gate_, value_, output_;
};

}  // namespace

LayerList attention_layers() {
  return {blank<AttentionImpl>, []() -> std::shared_ptr<BuiltinLayer> {
            return std::make_shared<AttentionImpl>(0, 0, Options(), 0);
          }};
}

}  // namespace detail

layers::MultiHeadAttention::MultiHeadAttention(std::int64_t num_heads, std::int64_t key_dim,
                                               MultiHeadAttentionOptions options)
    : Layer(detail::configured<detail::AttentionImpl>(num_heads, key_dim, std::move(options))) {}

layers::GroupQueryAttention::GroupQueryAttention(std::int64_t head_dim,
                                                 std::int64_t num_query_heads,
                                                 std::int64_t num_key_value_heads,
                                                 MultiHeadAttentionOptions options)
    : Layer(detail::configured<detail::AttentionImpl>(num_query_heads, head_dim, std::move(options),
                                                      num_key_value_heads)) {}

}  // namespace switchyard
