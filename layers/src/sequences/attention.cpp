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

  std::string class_name() const override { return "EinsumDense"; }

  void build(const std::vector<Shape>& shapes) override {
    bound_ = {};
    for (int axis = -bound_axes_; axis < 0; ++axis) bound_.push_back(fixed_size(shapes[0], axis));
    const Shape shape = bound_.followed_by(produced_).to_shape();
    kernel_ = state().add_weight(
        {.shape = shape,
         .regularizer = options_.kernel_regularizer,
         .constraint = options_.kernel_constraint,
         .name = "kernel"},
        [&] { return draw_with_fans(options_.kernel_initializer, shape, bound_axes_); });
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
  explicit AttentionImpl(Index num_heads = 0, Index key_dim = 0, Options options = {})
      : BuiltinLayer(options),
        num_heads_(num_heads),
        key_dim_(key_dim),
        options_(std::move(options)) {}

  std::string class_name() const override { return "MultiHeadAttention"; }

  void fields(Fields& f) override {
    f.required("num_heads", num_heads_);
    f.required("key_dim", key_dim_);
    f("value_dim", options_.value_dim);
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
    state().activity_regularizer = {};  // The projections apply it.
  }

  void build(const std::vector<Shape>& shapes) override {
    check_count(shapes.size());
    const Dims produced = options_.output_shape.empty() ? Dims{fixed_size(shapes[0], -1)}
                                                        : Dims(Shape(options_.output_shape));
    const Dims value_shape{num_heads_, options_.value_dim.value_or(key_dim_)};
    query_ = add_projection("query", "query_dense", 1, {num_heads_, key_dim_});
    key_ = add_projection("key", "key_dense", 1, {num_heads_, key_dim_});
    if (options_.use_gate) gate_ = add_projection("gate", "_gate_dense", 1, value_shape, "sigmoid");
    value_ = add_projection("value", "value_dense", 1, value_shape);
    output_ = add_projection("attention_output", "output_dense", 2, produced);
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
    const int count = static_cast<int>(axes.size());
    const Subscripts letters(query.rank() + 1, axes);

    const Tensor queries = query_(query) * (1 / std::sqrt(static_cast<double>(key_dim_)));
    Tensor scores = ops::einsum(letters.query + "," + letters.source + "->" + letters.scores,
                                {queries, key_(key)});
    Tensor mask = combined_mask(inputs, options);
    while (mask.defined() && mask.rank() < scores.rank())
      mask = ops::expand_dims(mask, std::max(0, mask.rank() - 2 * count));
    std::vector<int> attended(count);
    std::iota(attended.begin(), attended.end(), -count);
    scores = softmax_over(mask.defined() ? ops::where(mask, scores, -1e9) : scores, attended);
    // Otherwise Keras lets a query with nothing to attend to average all values.
    if (mask.defined() &&
        (options_.dropout > 0 || options.return_attention_scores || query.rank() != 3))
      scores = ops::where(mask, scores, 0);

    const Tensor gate = options_.use_gate ? gate_(query) : Tensor();
    const Tensor heads = ops::einsum(letters.scores + "," + letters.source + "->" + letters.query,
                                     {dropped(scores), value_(value)});
    Tensors outputs{with_mask(output_(gate.defined() ? heads * gate : heads),
                              mask_for(query, options.query_mask))};
    if (options.return_attention_scores) outputs.push_back(scores);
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

  // Undefined if every query may attend to every value.
  Tensor combined_mask(const Tensors& inputs, const CallOptions& options) const {
    Tensor all;
    const auto add = [&](const Tensor& mask) { all = all.defined() ? all & mask : mask; };
    const auto add_along = [&](const Tensor& mask, int new_axis) {
      if (mask.defined()) add(ops::expand_dims(mask, new_axis));
    };
    add_along(mask_for(inputs[0], options.query_mask), -1);
    add_along(mask_for(inputs[1], options.value_mask), -2);
    if (inputs.size() == 3 || options.key_mask.defined())
      add_along(mask_for(inputs.back(), options.key_mask), -2);
    if (options.use_causal_mask || options_.sliding_window) {
      const Tensor distance =
          ops::expand_dims(ops::arange(dim(inputs[0], 1)), 1) - ops::arange(dim(inputs[1], 1));
      if (options.use_causal_mask) add(distance >= 0);
      if (options_.sliding_window) add(ops::abs(distance) < *options_.sliding_window);
    }
    if (options.attention_mask.defined()) add(cast_to(options.attention_mask, boolean));
    return all;
  }

  Tensor dropped(const Tensor& scores) const {
    if (options_.dropout == 0) return scores;
    return ops::cond(
        ops::training(), [&] { return ops::dropout(scores, options_.dropout, options_.seed); },
        [&] { return scores; });
  }

  Index num_heads_, key_dim_;
  Options options_;
  Layer query_, key_, gate_, value_, output_;
};

}  // namespace

LayerList attention_layers() { return {blank<AttentionImpl>}; }

}  // namespace detail

layers::MultiHeadAttention::MultiHeadAttention(std::int64_t num_heads, std::int64_t key_dim,
                                               MultiHeadAttentionOptions options)
    : Layer(detail::configured<detail::AttentionImpl>(num_heads, key_dim, std::move(options))) {}

}  // namespace switchyard
