// A batch normalization with the rectifier and the max pooling after it, which a pass makes.
#include <cmath>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/batch_normalization.hpp"
#include "ops/normalization.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

using Spec = FusedNormalizationSpec;

// The gradient's inputs are those of the op, its outputs after the first, and dy.
enum Place : int { x_at, gamma_at, beta_at, mean_at, variance_at, winners_at, dy_at };

constexpr double infinity = std::numeric_limits<double>::infinity();

Tiling tiling_of(const Dims& x, const Spec& spec) {
  if (!spec.pools()) return {.images = x.product(0, x.rank() - 1), .channels = x.back()};
  return {x[0], x[1], x.rank() == 4 ? x[2] : 1, x.back(), spec.pool[0], spec.pool[1]};
}

BatchNormalizing operands_of(const Kernel& k, const Value& mean, const Value& variance,
                             const Value& winners) {
  const auto& spec = k.attributes<Spec>();
  const Bounds bounds{static_cast<float>(spec.stops_at_zero ? 0 : -infinity),
                      static_cast<float>(spec.cap.value_or(infinity))};
  return {.tiling = tiling_of(k.in(x_at).shape, spec),
          .epsilon = static_cast<float>(spec.epsilon),
          .rectifier = {static_cast<float>(spec.slope), bounds},
          .x = k.in(x_at).as<float>(),
          .gamma = k.in(gamma_at).as<float>(),
          .beta = k.in(beta_at).as<float>(),
          .mean = mean.as<float>(),
          .variance = variance.as<float>(),
          .winners = winners.as<float>()};
}

// The general kernels' view, in double.
class Batch {
 public:
  explicit Batch(Kernel& k)
      : spec_(k.attributes<Spec>()),
        t_(tiling_of(k.in(x_at).shape, spec_)),
        x_(widened<double>(k, k.in(x_at))),
        gamma_(widened<double>(k, k.in(gamma_at))),
        beta_(widened<double>(k, k.in(beta_at))),
        means_(k.scratch<double>(t_.channels)),
        variances_(k.scratch<double>(t_.channels)) {
    std::fill_n(means_, t_.channels, 0);
    std::fill_n(variances_, t_.channels, 0);
    for (Index i = 0; i < size(); ++i) means_[channel(i)] += x_[i] / count();
    for (Index i = 0; i < size(); ++i)
      variances_[channel(i)] += std::pow(x_[i] - means_[channel(i)], 2) / count();
  }

  Index size() const { return t_.pixels() * t_.channels; }
  double count() const { return static_cast<double>(t_.pixels()); }
  Index channel(Index i) const { return i % t_.channels; }
  const double* means() const { return means_; }
  const double* variances() const { return variances_; }
  double x(Index i) const { return x_[i]; }
  double standard(Index i) const { return (x_[i] - means_[channel(i)]) / deviation(i); }
  double factor(Index i) const { return gamma_[channel(i)] / deviation(i); }

  double rectified(Index i) const {
    const double z = normalized(i);
    return std::min(z < 0 ? z * slope_below_zero() : z, spec_.cap.value_or(infinity));
  }
  double rectified_slope(Index i) const {
    const double z = normalized(i);
    return z > spec_.cap.value_or(infinity) ? 0 : z > 0 ? 1 : slope_below_zero();
  }

  // The place in x that an output comes from.
  Index winner(Index output) const {
    const Index pool = output / t_.channels;
    const Index corner =
        t_.first_pixel_of(pool / t_.pools_across()) + pool % t_.pools_across() * t_.pool_width;
    Index best = corner * t_.channels + channel(output);
    for (Index i = 1; i < t_.pool_height * t_.pool_width; ++i) {
      const Index pixel = corner + i / t_.pool_width * t_.width + i % t_.pool_width;
      const Index at = pixel * t_.channels + channel(output);
      if (normalized(at) > normalized(best)) best = at;
    }
    return best;
  }

 private:
  double deviation(Index i) const { return std::sqrt(variances_[channel(i)] + spec_.epsilon); }
  double normalized(Index i) const { return standard(i) * gamma_[channel(i)] + beta_[channel(i)]; }
  double slope_below_zero() const { return spec_.stops_at_zero ? 0 : spec_.slope; }

  const Spec& spec_;
  Tiling t_;
  const double *x_, *gamma_, *beta_;
  double *means_, *variances_;
};

void forward_kernel(Kernel& k) {
  if (k.tuned_float()) {
    return tuned_batch_normalization(k, operands_of(k, k.out(1), k.out(2), k.out(3)),
                                     k.out(0).as<float>());
  }
  const Batch batch(k);
  auto* values = k.scratch<double>(k.out(0).size);
  for (Index i = 0; i < k.out(0).size; ++i) values[i] = batch.rectified(batch.winner(i));
  narrow_into(k.out(0), values);
  narrow_into(k.out(1), batch.means());
  narrow_into(k.out(2), batch.variances());
  if (!k.wants(3)) return;
  for (Index i = 0; i < k.out(0).size; ++i) values[i] = batch.x(batch.winner(i));
  narrow_into(k.out(3), values);
}

void fused_gradient_kernel(Kernel& k) {
  if (k.tuned_float()) {
    return tuned_batch_gradient(k,
                                operands_of(k, k.in(mean_at), k.in(variance_at), k.in(winners_at)),
                                k.in(dy_at).as<float>(),
                                {k.out(0).as<float>(), k.out(1).as<float>(), k.out(2).as<float>()});
  }
  const Batch batch(k);
  const Index channels = k.in(gamma_at).size;
  const double* dy = widened<double>(k, k.in(dy_at));
  auto* dx = k.scratch<double>(batch.size() + 2 * channels);
  double* dgamma = dx + batch.size();
  double* dbeta = dgamma + channels;
  std::fill(dx, dbeta + channels, 0);
  for (Index output = 0; output < k.in(dy_at).size; ++output) {
    const Index i = batch.winner(output);
    dx[i] = dy[output] * batch.rectified_slope(i);
    dgamma[batch.channel(i)] += dx[i] * batch.standard(i);
    dbeta[batch.channel(i)] += dx[i];
  }
  for (Index i = 0; i < batch.size(); ++i) {
    const Index j = batch.channel(i);
    dx[i] = batch.factor(i) * (dx[i] - (dbeta[j] + dgamma[j] * batch.standard(i)) / batch.count());
  }
  narrow_into(k.out(0), dx);
  narrow_into(k.out(1), dgamma);
  narrow_into(k.out(2), dbeta);
}

Dims result_shape(const Inference& in) {
  const auto& spec = in.attributes<Spec>();
  Dims shape = in.shape_of_rank_at_least(x_at, 1);
  require(compatible(shape.back(), in.shape(gamma_at)[0]),
          "weights of shape {} do not suit shape {}", in.shape(gamma_at), shape);
  shape.back() = in.shape(gamma_at)[0];
  for (int axis = 1; spec.pools() && axis + 1 < shape.rank(); ++axis) {
    if (shape[axis] < 0) continue;
    require(shape[axis] >= spec.pool[axis - 1], "a window of {} does not fit axis {} of shape {}",
            spec.pool[axis - 1], axis, in.shape(x_at));
    shape[axis] /= spec.pool[axis - 1];
  }
  return shape;
}

void infer_forward(Inference& in) {
  in.outputs[0].shape = result_shape(in);
  in.outputs[1].shape = in.outputs[2].shape = in.shape(gamma_at);
  in.set_if_wanted(3, in.attributes<Spec>().pools(), in.outputs[0].shape);
}

void infer_fused_gradient(Inference& in) {
  require(compatible(in.shape(dy_at), result_shape(in)),
          "shape {} is not that of the normalization", in.shape(dy_at));
  for (int i = 0; i < 3; ++i) in.outputs[i].shape = in.shape(i);
}

// Only the gradient's kernel reads the winners.
Tensors decompose(const Tensors& inputs, const Attributes& attributes) {
  const auto& spec = attributes.as<Spec>();
  const auto [z, mean, variance] =
      ops::normalize_batch(inputs[x_at], inputs[gamma_at], inputs[beta_at], spec.epsilon);
  Tensor y = spec.stops_at_zero ? ops::relu(z) : ops::leaky_relu(z, spec.slope);
  if (spec.cap) y = ops::minimum(y, *spec.cap);
  if (!spec.pools()) return {y, mean, variance, left_out()};
  return {max_pooling(y, spec.pool, {.strides = spec.pool}), mean, variance, left_out()};
}

constinit const OpDef fused_normalization_gradient_op{.name = "fused_normalization_gradient",
                                                      .min_inputs = dy_at + 1,
                                                      .outputs = 3,
                                                      .flags = is_internal | works_in_place,
                                                      .infer = infer_fused_gradient,
                                                      .kernel = fused_gradient_kernel,
                                                      .row_wise = never_row_wise};

Tensors gradient(const Backward& b) {
  if (!b.dy().defined()) return {};
  Tensors inputs = b.inputs;
  inputs.insert(inputs.end(), {b.outputs[1], b.outputs[2], b.outputs[3], b.dy()});
  return apply_multi(fused_normalization_gradient_op, std::move(inputs), b.settings);
}

constinit const OpDef fused_normalization_op{.name = "fused_normalization",
                                             .min_inputs = 3,
                                             .outputs = 4,
                                             .flags = is_internal,
                                             .infer = infer_forward,
                                             .kernel = forward_kernel,
                                             .gradient = gradient,
                                             .row_wise = never_row_wise,
                                             .decompose = decompose};

}  // namespace

std::optional<Spec> as_fused_spec(const Node& node) {
  if (node.is(fused_normalization_op)) return node.attributes.as<Spec>();
  const std::optional<double> epsilon = batch_normalization_epsilon(node);
  return epsilon ? std::optional(Spec{.epsilon = *epsilon}) : std::nullopt;
}

Tensors fused_normalization(const Tensors& inputs, const Spec& spec) {
  return apply_multi(fused_normalization_op, inputs, spec);
}

OpList fused_normalization_ops() {
  return {&fused_normalization_op, &fused_normalization_gradient_op};
}

}  // namespace switchyard::detail
