#include "ops/attention.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/dropout.hpp"
#include "ops/internal.hpp"
#include "ops/random.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

namespace input_at = attention_input;

const Dims& shape_of_rank_four(const Inference& in, int i, const char* name) {
  require(in.shape(i).rank() == 4, "{} must have 4 axes, got shape {}", name, in.shape(i));
  return in.shape(i);
}

void check_spec(const AttentionSpec& spec) {
  const auto is_reach = [](Index steps) { return steps >= 0 && steps <= AttentionSpec::unlimited; };
  require(is_reach(spec.behind) && is_reach(spec.ahead),
          "cannot reach {} steps behind and {} ahead", spec.behind, spec.ahead);
  require(spec.dropout >= 0 && spec.dropout < 1, "dropout must be in [0, 1), got {}", spec.dropout);
  require(spec.dropout == 0 || !spec.blind_queries_average,
          "with dropout, a query that sees no key can only give zeros");
}

// The shape of the scores: (rows, heads, queries, keys).
Dims check_inputs(const Inference& in, int end_of_masks) {
  check_spec(in.attributes<AttentionSpec>());
  in.need_reals(0, 3);
  const Dims& q = shape_of_rank_four(in, input_at::query, "the query");
  const Dims& k = shape_of_rank_four(in, input_at::key, "the key");
  const Dims& v = shape_of_rank_four(in, input_at::value, "the value");
  require(q[2] > 0 && q[3] > 0 && k[2] > 0 && v[3] > 0, "heads and widths must be fixed and not 0");
  require(q[3] == k[3] && q[2] % k[2] == 0 && k[2] == v[2] && compatible(k[1], v[1]),
          "the query {}, key {} and value {} do not fit as (rows, steps, heads, width)", q, k, v);
  Dims rows = broadcast(broadcast({q[0]}, {k[0]}), {v[0]});
  Dims scores{1, q[2], q[1], unify(k[1], v[1])};
  for (int i = input_at::first_mask; i < end_of_masks; ++i) {
    require(in.dtype(i) == boolean, "a mask must be bool, got {}", in.dtype(i));
    const Dims& mask = shape_of_rank_four(in, i, "a mask");
    rows = broadcast(rows, {mask[0]});
    for (int axis = 1; axis < 4; ++axis) {
      require(mask[axis] == 1 || compatible(mask[axis], scores[axis]),
              "a mask of shape {} does not fit {} heads, {} queries and {} keys", mask, scores[1],
              scores[2], scores[3]);
    }
  }
  const bool has_draws = !in.inputs[input_at::draws]->is_left_out();
  require(has_draws == (in.attributes<AttentionSpec>().dropout != 0),
          "dropout and its draws go together");
  if (has_draws) {
    const Dims& draws = in.shape(input_at::draws);
    require(in.dtype(input_at::draws) == int32 && draws.rank() == 2 && draws[1] == RowDraws::size,
            "the draws cannot be {} of shape {}", in.dtype(input_at::draws), draws);
    rows = broadcast(rows, {draws[0]});
  }
  scores[0] = rows[0];
  return scores;
}

void infer_attention(Inference& in) {
  const Dims scores = check_inputs(in, in.count());
  in.outputs[0].shape = {scores[0], scores[2], scores[1], in.shape(input_at::value)[3]};
  in.outputs[1].shape = {scores[0], scores[1], scores[2], 2};
}

void infer_attention_gradient(Inference& in) {
  const Dims& y = in.shape(in.count() - input_at::added_for_gradient);
  require(compatible(in.shape(in.count() - 1), y), "shape {} is not that of the attention",
          in.shape(in.count() - 1));
  for (int i = 0; i < 3; ++i) {
    in.outputs[i].shape = in.shape(i);
    in.outputs[i].shape[0] = y[0];
  }
}

bool attends_rows_apart(const Node& node) {
  return std::ranges::all_of(node.inputs, [](const Tensor& input) {
    return type_of(input).is_left_out() || has_rows(input) || dims_of(input)[0] == 1;
  });
}

bool are_ranked(const Tensors& inputs) {
  return std::ranges::all_of(inputs, [](const Tensor& x) { return dims_of(x).ranked(); });
}

// Attention's parts, as ordinary ops would compute them.
class Primitives {
 public:
  Primitives(std::span<const Tensor> inputs, const AttentionSpec& spec)
      : group_(dims_of(inputs[input_at::query])[2] / dims_of(inputs[input_at::key])[2]),
        spec_(spec),
        draws_(inputs[input_at::draws]),
        query_(inputs[input_at::query] * spec.scale),
        key_(for_each_query_head(inputs[input_at::key])),
        value_(for_each_query_head(inputs[input_at::value])),
        mask_(attention_band(spec, dim(query_, 1), dim(key_, 1))) {
    for (const Tensor& mask : inputs.subspan(input_at::first_mask))
      mask_ = mask_.defined() ? mask_ & mask : mask;
    weights_ = ops::softmax(masked(ops::einsum("bqhd,bkhd->bhqk", {query_, key_}), -1e9));
    if (!spec.blind_queries_average) weights_ = masked(weights_, 0);
  }

  Tensor result() const { return ops::einsum("bhqk,bkhd->bqhd", {dropped(weights_), value_}); }

  Tensors gradients(const Tensor& dy) const {
    const Tensor slopes = dropped(ops::einsum("bqhd,bkhd->bhqk", {dy, value_}));
    const Tensor scores = masked(weights_ * (slopes - ops::sum(slopes * weights_, -1, true)), 0);
    return {ops::einsum("bhqk,bkhd->bqhd", {scores, key_}) * spec_.scale,
            summed_over_group(ops::einsum("bhqk,bqhd->bkhd", {scores, query_})),
            summed_over_group(ops::einsum("bhqk,bqhd->bkhd", {dropped(weights_), dy}))};
  }

 private:
  Tensor for_each_query_head(const Tensor& x) const {
    if (group_ == 1) return x;
    const Dims& shape = dims_of(x);
    return ops::reshape(ops::stack(Tensors(group_, x), 3),
                        {dim(x, 0), dim(x, 1), shape[2] * group_, shape[3]});
  }
  Tensor summed_over_group(const Tensor& x) const {
    if (group_ == 1) return x;
    const Dims& shape = dims_of(x);
    return ops::sum(ops::reshape(x, {dim(x, 0), dim(x, 1), shape[2] / group_, group_, shape[3]}),
                    3);
  }
  Tensor masked(const Tensor& x, double hidden) const {
    return mask_.defined() ? ops::where(mask_, x, hidden) : x;
  }
  Tensor dropped(const Tensor& x) const {
    return type_of(draws_).is_left_out() ? x : dropout_by(draws_, x, spec_.dropout);
  }

  Index group_;
  const AttentionSpec& spec_;
  Tensor draws_, query_, key_, value_, mask_, weights_;
};

// Only the gradient's kernel reads the second output.
Tensors decompose_attention(const Tensors& inputs, const Attributes& attributes) {
  if (!are_ranked(inputs)) return {};
  return {Primitives(inputs, attributes.as<AttentionSpec>()).result(), left_out()};
}

Tensors decompose_attention_gradient(const Tensors& inputs, const Attributes& attributes) {
  if (!are_ranked(inputs)) return {};
  const auto forward = std::span(inputs).first(inputs.size() - input_at::added_for_gradient);
  return Primitives(forward, attributes.as<AttentionSpec>()).gradients(inputs.back());
}

constinit const OpDef attention_gradient_op{
    .name = "attention_gradient",
    .min_inputs = input_at::first_mask + input_at::added_for_gradient,
    .max_inputs = input_at::first_mask + input_at::most_masks + input_at::added_for_gradient,
    .outputs = 3,
    .flags = is_internal,
    .infer = infer_attention_gradient,
    .kernel =
        [](Kernel& k) {
          (k.tuned_float() ? tuned_attention_gradient : general_attention_gradient)(k);
        },
    .row_wise = attends_rows_apart,
    .decompose = decompose_attention_gradient};

Tensors attention_gradient(const Backward& b) {
  if (!b.dy().defined()) return {};
  Tensors inputs = b.inputs;
  inputs.insert(inputs.end(), {b.outputs[0], b.outputs[1], b.dy()});
  Tensors gradients = apply_multi(attention_gradient_op, std::move(inputs), b.settings);
  for (int i = 0; i < 3; ++i) gradients[i] = sum_like(gradients[i], b.inputs[i]);
  return gradients;
}

constinit const OpDef attention_op{
    .name = "attention",
    .min_inputs = input_at::first_mask,
    .max_inputs = input_at::first_mask + input_at::most_masks,
    .outputs = 2,
    .flags = is_internal | is_exported,
    .optional_inputs = 1U << input_at::draws,
    .saved = &saved_as<AttentionSpec>,
    .infer = infer_attention,
    .kernel = [](Kernel& k) { (k.tuned_float() ? tuned_attention : general_attention)(k); },
    .gradient = attention_gradient,
    .row_wise = attends_rows_apart,
    .decompose = decompose_attention};

}  // namespace

Tensor attention(const AttentionSpec& spec, const AttentionInputs& inputs) {
  Tensors all{inputs.query, inputs.key, inputs.value, left_out()};
  if (spec.dropout != 0) {
    const bool shares_query = dims_of(inputs.query).rank() > 0 && dims_of(inputs.query)[0] == 1;
    all[input_at::draws] = row_draws(shares_query ? inputs.key : inputs.query, inputs.dropout_seed);
  }
  all.insert(all.end(), inputs.masks.begin(), inputs.masks.end());
  return apply(attention_op, std::move(all), spec);
}

Tensor attention_band(const AttentionSpec& spec, const Tensor& queries, const Tensor& keys) {
  if (spec.behind == AttentionSpec::unlimited && spec.ahead == AttentionSpec::unlimited) return {};
  const Tensor distance = ops::expand_dims(ops::arange(queries), 1) - ops::arange(keys);
  return (distance <= spec.behind) & (distance >= -spec.ahead);
}

OpList attention_ops() { return {&attention_op, &attention_gradient_op}; }

}  // namespace switchyard::detail
