#include "kernels/normalization.hpp"

#include <cmath>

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

// Each step of a row waits for the one before, so several rows go together.
constexpr int rows_together = 4;

// The lanes from `n` on are zero.
HWY_INLINE Floats load_centered(const float* x, Index n, float mean) {
  if (n >= lanes) return load(x) - splat(mean);
  return hn::IfThenElseZero(hn::FirstN(Tag(), n), load(x, n) - splat(mean));
}

// `count` means over the channels, where add(sums, offset, n) adds one vector to each.
template <int count, class Add>
HWY_INLINE std::array<float, count> means_of(Index channels, const Add& add) {
  std::array<double, count> totals{};
  for (Index begin = 0; begin < channels; begin += block_length * lanes) {
    const Index end = std::min(channels, begin + block_length * lanes);
    Floats sums[count];
    for (Floats& sum : sums) sum = splat(0);
    Index j = begin;
    for (; j + lanes <= end; j += lanes) add(sums, j, lanes);
    if (j < end) add(sums, j, end - j);
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) totals[i] += sum_lanes(sums[i]);
  }
  const double share = 1 / static_cast<double>(channels);
  std::array<float, count> means;
  for (int i = 0; i < count; ++i) means[i] = static_cast<float>(totals[i] * share);
  return means;
}

template <int rows>
HWY_INLINE std::array<float, rows> row_means(const float* x, Index channels) {
  return means_of<rows>(channels, [=](Floats* sums, Index j, Index n) HWY_ATTR {
    for (int r = 0; r < rows; ++r) sums[r] = sums[r] + load(x + r * channels + j, n);
  });
}

template <int rows>
HWY_INLINE void normalize_together(LayerRows in, const float* beta, float* y) {
  const float* x = in.x;
  const Index channels = in.channels;
  const auto means = row_means<rows>(x, channels);
  auto inverses = means_of<rows>(channels, [=](Floats* sums, Index j, Index n) HWY_ATTR {
    for (int r = 0; r < rows; ++r) {
      const Floats centered = load_centered(x + r * channels + j, n, means[r]);
      sums[r] = hn::MulAdd(centered, centered, sums[r]);
    }
  });
  for (float& inverse : inverses) inverse = 1 / std::sqrt(inverse + in.epsilon);
  for_vectors(channels, [=](Index j, Index n) HWY_ATTR {
    const Floats scale = load(in.gamma + j, n);
    const Floats shift = load(beta + j, n);
    for (int r = 0; r < rows; ++r) {
      const Index at = r * channels + j;
      __builtin_prefetch(x + at + rows * channels);
      const Floats standard = (load(x + at, n) - splat(means[r])) * splat(inverses[r]);
      store(hn::MulAdd(standard, scale, shift), y + at, n);
    }
  });
}

template <int rows>
HWY_INLINE void gradient_together(LayerRows in, const float* dy, float* dx, float* sums) {
  const float* x = in.x;
  const Index channels = in.channels;
  const auto means = row_means<rows>(x, channels);
  const auto moments = means_of<3 * rows>(channels, [=](Floats* all, Index j, Index n) HWY_ATTR {
    const Floats scale = load(in.gamma + j, n);
    for (int r = 0; r < rows; ++r) {
      const Floats centered = load_centered(x + r * channels + j, n, means[r]);
      const Floats scaled = load(dy + r * channels + j, n) * scale;
      all[r] = hn::MulAdd(centered, centered, all[r]);
      all[rows + r] = all[rows + r] + scaled;
      all[2 * rows + r] = hn::MulAdd(scaled, centered, all[2 * rows + r]);
    }
  });
  std::array<float, rows> inverses, slopes;
  for (int r = 0; r < rows; ++r) {
    inverses[r] = 1 / std::sqrt(moments[r] + in.epsilon);
    slopes[r] = moments[2 * rows + r] * inverses[r];
  }
  for_vectors(channels, [=](Index j, Index n) HWY_ATTR {
    const Floats scale = load(in.gamma + j, n);
    Floats dbeta = load(sums + j, n);
    Floats dgamma = load(sums + channels + j, n);
    for (int r = 0; r < rows; ++r) {
      const Index at = r * channels + j;
      const Floats standard = (load(x + at, n) - splat(means[r])) * splat(inverses[r]);
      const Floats gradient = load(dy + at, n);
      __builtin_prefetch(x + at + rows * channels);
      __builtin_prefetch(dy + at + rows * channels);
      dbeta = dbeta + gradient;
      dgamma = hn::MulAdd(gradient, standard, dgamma);
      const Floats shifted = gradient * scale - splat(moments[rows + r]);
      store(hn::NegMulAdd(standard, splat(slopes[r]), shifted) * splat(inverses[r]), dx + at, n);
    }
    store(dbeta, sums + j, n);
    store(dgamma, sums + channels + j, n);
  });
}

HWY_INLINE LayerRows from_value(LayerRows in, Index first) {
  in.x += first;
  return in;
}

}  // namespace

HWY_FLATTEN void normalize_rows(const LayerRows& in, const float* beta, float* y) {
  const Index end = in.rows * in.channels;
  const Index step = rows_together * in.channels;
  Index at = 0;
  for (; at + step <= end; at += step)
    normalize_together<rows_together>(from_value(in, at), beta, y + at);
  for (; at < end; at += in.channels) normalize_together<1>(from_value(in, at), beta, y + at);
}

HWY_FLATTEN void normalize_rows_gradient(const LayerRows& in, const float* dy, float* dx,
                                         float* sums) {
  const Index end = in.rows * in.channels;
  const Index step = rows_together * in.channels;
  Index at = 0;
  for (; at + step <= end; at += step)
    gradient_together<rows_together>(from_value(in, at), dy + at, dx + at, sums);
  for (; at < end; at += in.channels)
    gradient_together<1>(from_value(in, at), dy + at, dx + at, sums);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_gradient);

void normalize_rows(const LayerRows& in, const float* beta, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(in, beta, y);
}

void normalize_rows_gradient(const LayerRows& in, const float* dy, float* dx, float* sums) {
  HWY_DYNAMIC_DISPATCH(normalize_rows_gradient)(in, dy, dx, sums);
}

}  // namespace switchyard::detail
#endif
