#include "kernels/normalization.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalization.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats center_of(Centered x, Index j, Index n) {
  return x.center != nullptr ? load(x.center + j, n) : splat(0);
}

// The lanes from `count` on are zero.
HWY_INLINE Floats load_centered(const float* x, Index count, Floats mean) {
  if (count >= lanes) return load(x) - mean;
  return hn::IfThenElseZero(hn::FirstN(Tag(), count), load(x, count) - mean);
}

struct RowStatistics {
  Floats mean, inverse_deviation;
};

HWY_INLINE RowStatistics statistics_of(const float* x, Index channels, float epsilon) {
  const float share = 1.F / static_cast<float>(channels);
  const Floats mean =
      splat(share * sum_in_blocks(channels, [&](Floats sums, Index j, Index n)
                                                HWY_ATTR { return sums + load(x + j, n); }));
  const float squares = sum_in_blocks(channels, [&](Floats sums, Index j, Index n) HWY_ATTR {
    const Floats centered = load_centered(x + j, n, mean);
    return hn::MulAdd(centered, centered, sums);
  });
  return {mean, splat(1 / std::sqrt(squares * share + epsilon))};
}

}  // namespace

void add_column_moments(Centered a, Centered b, Index rows, Index channels, float* sums) {
  // Summing in blocks keeps rounding small, and a block's rows in the cache.
  constexpr Index block = 64;
  for (Index first = 0; first < rows; first += block) {
    const Index end = std::min(rows, first + block);
    for (Index j = 0; j < channels; j += lanes) {
      const Index n = channels - j;
      const Floats a_center = center_of(a, j, n);
      const Floats b_center = center_of(b, j, n);
      Floats plain = splat(0);
      Floats products = splat(0);
      for (Index at = first * channels + j; at < end * channels; at += channels) {
        const Floats value = load(a.values + at, n) - a_center;
        plain = plain + value;
        products = hn::MulAdd(value, load(b.values + at, n) - b_center, products);
      }
      store(load(sums + j, n) + plain, sums + j, n);
      store(load(sums + channels + j, n) + products, sums + channels + j, n);
    }
  }
}

void combine_columns(Centered x, const float* x_factors, const float* shifts, const float* other,
                     const float* other_factors, Index rows, Index channels, float* y) {
  for (Index first = 0; first < rows * channels; first += channels) {
    for (Index j = 0; j < channels; j += lanes) {
      const Index n = channels - j;
      const Floats centered = load(x.values + first + j, n) - center_of(x, j, n);
      Floats result = hn::MulAdd(centered, load(x_factors + j, n), load(shifts + j, n));
      if (other != nullptr)
        result = hn::MulAdd(load(other + first + j, n), load(other_factors + j, n), result);
      store(result, y + first + j, n);
    }
  }
}

void normalize_rows(const LayerRows& in, const float* beta, float* y) {
  const auto [x, gamma, rows, channels, epsilon] = in;
  for (Index first = 0; first < rows * channels; first += channels) {
    const auto [mean, inverse] = statistics_of(x + first, channels, epsilon);
    for (Index j = 0; j < channels; j += lanes) {
      const Index n = channels - j;
      const Floats standard = (load(x + first + j, n) - mean) * inverse;
      store(hn::MulAdd(standard, load(gamma + j, n), load(beta + j, n)), y + first + j, n);
    }
  }
}

void normalize_rows_gradient(const LayerRows& in, const float* dy, float* dx, float* sums) {
  const float* x = in.x;
  const float* gamma = in.gamma;
  const Index channels = in.channels;
  const double share = 1 / static_cast<double>(channels);
  for (Index first = 0; first < in.rows * channels; first += channels) {
    const RowStatistics row = statistics_of(x + first, channels, in.epsilon);
    const Floats mean = row.mean;
    const Floats inverse = row.inverse_deviation;
    double plain_total = 0;
    double product_total = 0;
    for_blocks(
        channels, [&](Index begin, Index end) HWY_ATTR __attribute__((always_inline)) {
          Floats plain = splat(0);
          Floats products = splat(0);
          for (Index j = begin; j < end; j += lanes) {
            const Index n = channels - j;
            const Floats standard = load_centered(x + first + j, n, mean) * inverse;
            const Floats gradient = load(dy + first + j, n);
            store(load(sums + j, n) + gradient, sums + j, n);
            store(hn::MulAdd(gradient, standard, load(sums + channels + j, n)), sums + channels + j,
                  n);
            const Floats scaled = gradient * load(gamma + j, n);
            plain = plain + scaled;
            products = hn::MulAdd(scaled, standard, products);
          }
          plain_total += sum_lanes(plain);
          product_total += sum_lanes(products);
        });
    const Floats shift = splat(static_cast<float>(plain_total * share));
    const Floats slope = splat(static_cast<float>(product_total * share)) * inverse;
    for (Index j = 0; j < channels; j += lanes) {
      const Index n = channels - j;
      const Floats scaled = load(dy + first + j, n) * load(gamma + j, n);
      const Floats along_x = (load(x + first + j, n) - mean) * slope;
      store((scaled - shift - along_x) * inverse, dx + first + j, n);
    }
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(add_column_moments);
HWY_EXPORT(combine_columns);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_gradient);

void add_column_moments(Centered a, Centered b, Index rows, Index channels, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_column_moments)(a, b, rows, channels, sums);
}

void combine_columns(Centered x, const float* x_factors, const float* shifts, const float* other,
                     const float* other_factors, Index rows, Index channels, float* y) {
  HWY_DYNAMIC_DISPATCH(combine_columns)
  (x, x_factors, shifts, other, other_factors, rows, channels, y);
}

void normalize_rows(const LayerRows& in, const float* beta, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(in, beta, y);
}

void normalize_rows_gradient(const LayerRows& in, const float* dy, float* dx, float* sums) {
  HWY_DYNAMIC_DISPATCH(normalize_rows_gradient)(in, dy, dx, sums);
}

}  // namespace switchyard::detail
#endif
