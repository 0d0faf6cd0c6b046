// ints are {has_seed, seed, stream}, then for a draw the dtype and the extents.
#include "core/random.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"
#include "runtime/kernel.hpp"

namespace switchyard {
namespace detail {
namespace {

void infer_draw(Inference& in) {
  in.outputs[0] = {in.attributes.dtype(3), read_extents(in, 4, 0)};
  require(is_real(in.outputs[0].dtype), "needs float32 or float64, got {}", in.outputs[0].dtype);
}

template <double (*draw_at)(std::uint64_t, std::uint64_t)>
void draw_kernel(Kernel& k) {
  const std::uint64_t key = k.random_key();
  visit_real(k.out(0).dtype, [&]<class T>(T) {
    T* out = k.out(0).as<T>();
    k.threads().for_ranges(k.out(0).size, 100, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) out[i] = static_cast<T>(draw_at(key, i));
    });
  });
}

void infer_dropout(Inference& in) {
  in.need_reals(0, 1);
  (void)in.attributes.integer(2);
  const double rate = in.attributes.real(0);
  require(rate >= 0 && rate < 1, "the rate must be in [0, 1), got {}", rate);
  same_shape(in);
}

void dropout_kernel(Kernel& k) {
  const std::uint64_t key = k.random_key();
  const double rate = k.attributes().reals[0];
  const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32);
  visit_real(k.out(0).dtype, [&]<class T>(T) {
    const T* x = k.in(0).as<T>();
    T* y = k.out(0).as<T>();
    // A table in place of a branch, which would be mispredicted half of the time.
    const std::array<T, 2> factors{0, static_cast<T>(1 / (1 - rate))};
    k.threads().for_ranges(
        k.out(0).size, 64,
        [&](Index begin, Index end) {
          for (Index i = begin; i < end; i += 2) {
            const std::uint64_t bits = mix(key, i);
            y[i] = x[i] * factors[static_cast<std::uint32_t>(bits) >= threshold];
            if (i + 1 < end) y[i + 1] = x[i + 1] * factors[bits >> 32 >= threshold];
          }
        },
        cache_line);
  });
}

const OpDef random_uniform_op{.name = "random_uniform",
                              .min_inputs = 0,
                              .max_inputs = any_count,
                              .flags = is_random | reads_extents,
                              .infer = infer_draw,
                              .kernel = draw_kernel<uniform_at>,
                              .gradient = no_gradient};
const OpDef random_normal_op{.name = "random_normal",
                             .min_inputs = 0,
                             .max_inputs = any_count,
                             .flags = is_random | reads_extents,
                             .infer = infer_draw,
                             .kernel = draw_kernel<normal_at>,
                             .gradient = no_gradient};

// The same stream gives the same draws, so the gradient is the op itself and no mask is kept.
const OpDef dropout_op{.name = "dropout",
                       .flags = is_random | works_in_place,
                       .infer = infer_dropout,
                       .kernel = dropout_kernel,
                       .gradient = [](const Backward& b) {
                         return Tensors{apply(dropout_op, {b.dy()}, b.attributes)};
                       }};

Attributes seeded(std::optional<std::int64_t> seed) {
  return {.ints = {seed.has_value(), seed.value_or(0), 0}};
}

Tensor draw(const OpDef& op, const ops::Extents& shape, DType dtype,
            std::optional<std::int64_t> seed) {
  Tensors inputs;
  Attributes attributes = seeded(seed);
  attributes.ints.push_back(static_cast<Index>(dtype));
  write_extents(shape, inputs, attributes.ints);
  return apply(op, std::move(inputs), std::move(attributes));
}

}  // namespace

OpList random_ops() { return {&random_uniform_op, &random_normal_op, &dropout_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::random_uniform(const Extents& shape, DType dtype, std::optional<std::int64_t> seed) {
  return draw(random_uniform_op, shape, dtype, seed);
}

Tensor ops::random_normal(const Extents& shape, DType dtype, std::optional<std::int64_t> seed) {
  return draw(random_normal_op, shape, dtype, seed);
}

Tensor ops::dropout(const Tensor& x, double rate, std::optional<std::int64_t> seed) {
  Attributes attributes = seeded(seed);
  attributes.reals = {rate};
  return apply(dropout_op, {as_real(x)}, std::move(attributes));
}

}  // namespace switchyard
