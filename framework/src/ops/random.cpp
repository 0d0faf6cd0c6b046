#include "ops/random.hpp"

#include <switchyard/ops.hpp>

#include "core/random.hpp"
#include "graph/leaves.hpp"
#include "kernels/dropout.hpp"
#include "kernels/kernel.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

std::uint64_t key_of(const Kernel& k) {
  const auto& spec = k.attributes<RandomSpec>();
  const RunContext& run = k.context();
  const std::uint64_t key =
      mix(mix(spec.has_seed ? mix(spec.seed, 0) : run.seed, spec.stream), run.step);
  return run.turn == 0 ? key : mix(key, run.turn);
}

// Calls draw(first element, its position among the draws, count) until the output is covered.
template <class Draw>
void for_each_draw(Kernel& k, Index work_per_element, const Draw& draw) {
  const Index size = k.out(0).size;
  if (!k.attributes<RandomSpec>().takes_row_numbers) {
    return k.threads().for_ranges(
        size, work_per_element, [&](Index begin, Index end) { draw(begin, begin, end - begin); },
        cache_line);
  }
  const Value& numbers = k.in(k.count() - 1);
  const Index width = size / numbers.size;
  k.threads().for_ranges(numbers.size, work_per_element * width, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row)
      draw(row * width, numbers.as<int>()[row] * width, width);
  });
}

// After the output has its shape.
void check_row_numbers(const Inference& in) {
  if (!in.attributes<RandomSpec>().takes_row_numbers) return;
  const int last = in.count() - 1;
  const Dims& drawn = in.outputs[0].shape;
  require(last > 0 && in.dtype(last) == int32 && in.shape(last).rank() == 1 && drawn.rank() > 0,
          "needs rows, and an int32 vector of their numbers");
  const Index numbers = in.shape(last)[0];
  require(drawn[0] <= 0 || numbers < 0 || (numbers > 0 && drawn[0] % numbers == 0),
          "{} numbers do not fit shape {}", numbers, drawn);
}

void infer_draw(Inference& in) {
  const auto& spec = in.attributes<RandomSpec>();
  in.outputs[0] = {spec.dtype, read_extents(in, spec.shape, 0)};
  require(is_real(spec.dtype), "needs float32 or float64, got {}", spec.dtype);
  check_row_numbers(in);
}

template <double (*draw_at)(std::uint64_t, std::uint64_t)>
void draw_kernel(Kernel& k) {
  const std::uint64_t key = key_of(k);
  visit_real(k.out(0).dtype, [&]<class T>(T) {
    for_each_draw(k, 100, [&](Index first, Index position, Index count) {
      T* out = k.out(0).as<T>() + first;
      for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(draw_at(key, position + i));
    });
  });
}

void infer_dropout(Inference& in) {
  in.need_reals(0, 1);
  const double rate = in.attributes<RandomSpec>().rate;
  require(rate >= 0 && rate < 1, "the rate must be in [0, 1), got {}", rate);
  same_shape(in);
  check_row_numbers(in);
}

// Drops `count` elements from `first` on.
void drop(const Kernel& k, const DropoutDraws& draws, Index first, Index count) {
  visit_real(k.out(0).dtype, [&]<class T>(T) {
    const T* x = k.in(0).as<T>() + first;
    T* y = k.out(0).as<T>() + first;
    draws.for_factors<T>(count, [&](Index i, T factor) { y[i] = x[i] * factor; });
  });
}

void dropout_kernel(Kernel& k) {
  const std::uint64_t key = key_of(k);
  const double rate = k.attributes<RandomSpec>().rate;
  for_each_draw(k, 64, [&](Index first, Index position, Index count) {
    drop(k, {key, position, rate}, first, count);
  });
}

void row_draws_kernel(Kernel& k) {
  const std::uint64_t key = key_of(k);
  const Index rows = k.out(0).shape[0];
  const bool is_numbered = k.attributes<RandomSpec>().takes_row_numbers;
  // Each number stands for several rows if they were merged with other axes.
  const Index merged = is_numbered ? rows / k.in(1).size : rows;
  for (Index row = 0; row < rows; ++row) {
    const Index number = is_numbered ? k.in(1).as<int>()[row / merged] : 0;
    k.out(0).as<RowDraws>()[row] = {static_cast<std::uint32_t>(key),
                                    static_cast<std::uint32_t>(key >> 32),
                                    static_cast<std::int32_t>(number * merged + row % merged)};
  }
}

void dropout_by_kernel(Kernel& k) {
  const Index rows = k.in(0).shape[0];
  const Index width = k.in(0).size / rows;
  for (Index row = 0; row < rows; ++row) {
    const RowDraws& own = k.in(1).as<RowDraws>()[k.in(1).shape[0] == 1 ? 0 : row];
    drop(k, {own.key(), own.row * width, k.attributes<DropoutBySpec>().rate}, row * width, width);
  }
}

constexpr OpDef draw_op(std::string_view name, void (*kernel)(Kernel&)) {
  return {.name = name,
          .min_inputs = 0,
          .max_inputs = any_count,
          .flags = is_random,
          .first_extent = 0,
          .saved = &saved_as<RandomSpec, &RandomSpec::draw_fields>,
          .infer = infer_draw,
          .kernel = kernel,
          .gradient = no_gradient,
          .row_wise = always_row_wise};
}

constinit const OpDef random_uniform_op = draw_op("random_uniform", draw_kernel<uniform_at>);
constinit const OpDef random_normal_op = draw_op("random_normal", draw_kernel<normal_at>);

// The same stream gives the same draws, so the gradient is the op itself and no mask is kept.
Tensors dropout_gradient(const Backward& b) {
  Tensors inputs = b.inputs;
  inputs[0] = b.dy();
  return {apply(b.op, std::move(inputs), b.settings)};
}

constinit const OpDef dropout_op{.name = "dropout",
                                 .max_inputs = 2,
                                 .flags = is_random | works_in_place,
                                 .saved = &saved_as<RandomSpec, &RandomSpec::dropout_fields>,
                                 .infer = infer_dropout,
                                 .kernel = dropout_kernel,
                                 .gradient = dropout_gradient,
                                 .row_wise = always_row_wise};

constinit const OpDef row_draws_op{
    .name = "row_draws",
    .max_inputs = 2,
    .flags = is_random | is_internal | is_exported,
    .saved = &saved_as<RandomSpec, &RandomSpec::seed_fields>,
    .infer =
        [](Inference& in) {
          in.outputs[0].dtype = int32;
          in.outputs[0].shape = {in.shape_of_rank_at_least(0, 1)[0], RowDraws::size};
          check_row_numbers(in);
        },
    .kernel = row_draws_kernel,
    .gradient = no_gradient,
    .row_wise = always_row_wise};

constinit const OpDef dropout_by_op{
    .name = "dropout_by",
    .min_inputs = 2,
    .flags = works_in_place | is_internal,
    .infer =
        [](Inference& in) {
          same_shape(in);
          const Index rows = in.shape(1)[0];
          require(rows == 1 || compatible(rows, in.shape_of_rank_at_least(0, 1)[0]),
                  "draws for {} rows do not fit shape {}", rows, in.shape(0));
        },
    .kernel = dropout_by_kernel,
    .gradient = dropout_gradient,
    .row_wise =
        [](const Node& node) {
          return has_rows(node.inputs[1]) || dims_of(node.inputs[1])[0] == 1;
        }};

RandomSpec seeded(std::optional<std::int64_t> seed) {
  return {.has_seed = seed.has_value(), .seed = seed.value_or(0)};
}

Tensor draw(const OpDef& op, const ops::Extents& shape, DType dtype,
            std::optional<std::int64_t> seed) {
  Tensors inputs;
  RandomSpec spec = seeded(seed);
  spec.dtype = dtype;
  spec.shape = write_extents(shape, inputs);
  return apply(op, std::move(inputs), std::move(spec));
}

}  // namespace

Tensors draw_for_rows(const Node& node, Tensors inputs, const Tensor& row_numbers) {
  RandomSpec spec = node.attributes.as<RandomSpec>();
  // Numbers that it has from an earlier move are cut to the same rows as its other inputs.
  if (!std::exchange(spec.takes_row_numbers, true)) inputs.push_back(row_numbers);
  return apply_multi(*node.op, std::move(inputs), std::move(spec));
}

Tensor row_draws(const Tensor& like, std::optional<std::int64_t> seed) {
  return apply(row_draws_op, {like}, seeded(seed));
}

Tensor dropout_by(const Tensor& draws, const Tensor& x, double rate) {
  return apply(dropout_by_op, {x, draws}, DropoutBySpec{rate});
}

OpList random_ops() {
  return {&random_uniform_op, &random_normal_op, &dropout_op, &row_draws_op, &dropout_by_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::random_uniform(const Extents& shape, DType dtype, std::optional<std::int64_t> seed) {
  return draw(random_uniform_op, shape, dtype, seed);
}

Tensor ops::random_normal(const Extents& shape, DType dtype, std::optional<std::int64_t> seed) {
  return draw(random_normal_op, shape, dtype, seed);
}

Tensor ops::dropout(const Tensor& x, double rate, std::optional<std::int64_t> seed) {
  RandomSpec spec = seeded(seed);
  spec.rate = rate;
  return apply(dropout_op, {as_real(x)}, std::move(spec));
}

}  // namespace switchyard
