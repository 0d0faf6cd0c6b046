#include "kernels/batch_normalization.hpp"

#include <cmath>
#include <numeric>

#include "kernels/accumulate.hpp"
#include "kernels/channel_lines.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/batch_normalization.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// How many lines are summed in float32 before they join the totals.
constexpr Index block_lines = 64;

// The CPU's own prefetching stops at each page.
HWY_INLINE void fetch_ahead(const float* values) { __builtin_prefetch(values + 512); }

// Calls body(position, place in its line, count) for each vector of `size` values.
template <class Body>
HWY_INLINE void for_lines(Index size, Index width, const Body& body) {
  for (Index first = 0; first < size; first += width) {
    const Index length = std::min(width, size - first);
    Index j = 0;
    for (; j + lanes <= length; j += lanes) body(first + j, j, lanes);
    if (j < length) body(first + j, j, length - j);
  }
}

HWY_INLINE Floats centered(const ChannelLines& c, Floats x, Index j) {
  return x - load(c.mean + j);
}

HWY_INLINE Floats normalized(const ChannelLines& c, Floats x, Index j) {
  return hn::MulAdd(centered(c, x, j), load(c.factor + j), load(c.beta + j));
}

// The gradient at the normalized values, from that at the rectified ones.
HWY_INLINE Floats unrectified(const ChannelLines& c, Floats dy, Floats x, Index j) {
  if (!c.rectifies) return dy;
  const Floats z = normalized(c, x, j);
  const Bounds& bounds = c.rectifier.bounds;
  return hn::IfThenZeroElse(hn::Or(z <= splat(bounds.low), z > splat(bounds.high)),
                            hn::IfThenElse(z > splat(0), dy, dy * splat(c.rectifier.slope)));
}

HWY_INLINE Floats gradient_at_x(const ChannelLines& c, Floats dz, Floats x, Index j) {
  return hn::NegMulAdd(centered(c, x, j), load(c.slope + j), dz - load(c.mean_dz + j)) *
         load(c.factor + j);
}

// A line near the mean of a block, even if one of its lines is far off.
HWY_INLINE void find_center(const float* block, Index size, Index width, float* center) {
  const Index apart = size / width / 3 * width;
  for_vectors(std::min(size, width), [=](Index j, Index n) HWY_ATTR {
    const Floats a = load(block + j, n);
    const Floats b = load(block + apart + j, n);
    const Floats c = load(block + 2 * apart + j, n);
    store(hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), c)), center + j);
  });
}

}  // namespace

// Sums of squares cancel unless they are taken about a value near the mean. Each block takes them
// about its own center, and they are moved to the common origin in double.
void add_moments(const float* x, Index size, Index width, const float* origin, LineSums sums) {
  for (Index first = 0; first < size; first += block_lines * width) {
    const float* block = x + first;
    const Index length = std::min(size - first, block_lines * width);
    std::fill_n(sums.block, 2 * sums.stride, 0.F);
    float* plain = sums.block;
    float* squares = plain + sums.stride;
    float* center = squares + sums.stride;
    find_center(block, length, width, center);
    for_lines(length, width, [=](Index at, Index j, Index n) HWY_ATTR {
      fetch_ahead(block + at);
      const Floats value = load(block + at, n) - load(center + j, n);
      store(load(plain + j) + value, plain + j);
      store(hn::MulAdd(value, value, load(squares + j)), squares + j);
    });
    const auto move = [&](Index begin, Index end, Index lines) HWY_ATTR {
      for (Index j = begin; j < end; ++j) {
        const double offset = static_cast<double>(center[j]) - origin[j];
        const double moved = plain[j] + static_cast<double>(lines) * offset;
        sums.totals[j] += moved;
        sums.totals[sums.stride + j] += squares[j] + offset * (plain[j] + moved);
      }
    };
    move(0, length % width, length / width + 1);
    if (length >= width) move(length % width, width, length / width);
  }
}

void normalize_lines(ChannelLines c, const float* x, Index size, float* y) {
  for_lines(size, c.width, [=](Index at, Index j, Index n) HWY_ATTR {
    fetch_ahead(x + at);
    fetch_ahead(y + at);
    Floats z = normalized(c, load(x + at, n), j);
    if (c.rectifies) {
      z = clamp(hn::IfThenElse(z < splat(0), z * splat(c.rectifier.slope), z),
                c.rectifier.bounds.low, c.rectifier.bounds.high);
    }
    store(z, y + at, n);
  });
}

// Sums the gradient at the normalized values, and its product with the centered x.
void add_gradient_sums(ChannelLines c, const float* x, const float* dy, Index size, LineSums sums) {
  for (Index first = 0; first < size; first += block_lines * c.width) {
    std::fill_n(sums.block, 2 * sums.stride, 0.F);
    float* plain = sums.block;
    float* products = plain + sums.stride;
    const Index length = std::min(size - first, block_lines * c.width);
    for_lines(length, c.width, [=](Index at, Index j, Index n) HWY_ATTR {
      fetch_ahead(x + first + at);
      fetch_ahead(dy + first + at);
      const Floats value = load(x + first + at, n);
      const Floats dz = unrectified(c, load(dy + first + at, n), value, j);
      store(load(plain + j) + dz, plain + j, n);
      store(hn::MulAdd(dz, centered(c, value, j), load(products + j)), products + j, n);
    });
    for (Index j = 0; j < 2 * sums.stride; ++j) sums.totals[j] += sums.block[j];
  }
}

void input_gradient(ChannelLines c, const float* x, const float* dy, Index size, float* dx) {
  for_lines(size, c.width, [=](Index at, Index j, Index n) HWY_ATTR {
    fetch_ahead(x + at);
    fetch_ahead(dy + at);
    const Floats value = load(x + at, n);
    const Floats dz = unrectified(c, load(dy + at, n), value, j);
    store(gradient_at_x(c, dz, value, j), dx + at, n);
  });
}

// `signs` are those of gamma. The first of equals wins, as in a pooling's gradient.
void pick_winners(Tiling t, const float* x, const float* signs, Index band, float* winners) {
  x += t.first_pixel_of(band) * t.channels;
  winners += band * t.pools_across() * t.channels;
  for (Index pool = t.pools_across(); pool > 0; --pool) {
    for_lines(t.channels, t.channels, [=](Index /*at*/, Index j, Index n) HWY_ATTR {
      fetch_ahead(winners + j);
      const Floats sign = load(signs + j);
      Floats winner = load(x + j, n);
      Floats best = winner * sign;
      for (Index row = 0; row < t.pool_height; ++row) {
        for (Index column = row == 0 ? 1 : 0; column < t.pool_width; ++column) {
          const Floats value = load(x + (row * t.width + column) * t.channels + j, n);
          winner = hn::IfThenElse(value * sign > best, value, winner);
          best = hn::Max(best, value * sign);
        }
      }
      store(winner, winners + j, n);
    });
    x += t.pool_width * t.channels;
    winners += t.channels;
  }
}

void pooled_input_gradient(ChannelLines c, const BatchNormalizing& batch, const float* dy,
                           Index band, float* dx) {
  const Tiling t = batch.tiling;
  const float* x = batch.x;
  const float* winners = batch.winners;
  const Index pitch = t.width * t.channels;
  const Index top = t.first_pixel_of(band) * t.channels;
  Index corner = top;
  Index output = band * t.pools_across() * t.channels;
  for (Index pool = t.pools_across(); pool > 0; --pool) {
    for_lines(t.channels, t.channels, [=](Index /*at*/, Index j, Index n) HWY_ATTR {
      fetch_ahead(winners + output + j);
      fetch_ahead(dy + output + j);
      const Floats winner = load(winners + output + j, n);
      Floats unclaimed = unrectified(c, load(dy + output + j, n), winner, j);
      for (Index row = 0; row < t.pool_height; ++row) {
        for (Index column = 0; column < t.pool_width; ++column) {
          const Index at = corner + row * pitch + column * t.channels + j;
          __builtin_prefetch(x + at + t.pool_height * pitch);
          const Floats value = load(x + at, n);
          const auto wins = value == winner;
          store(gradient_at_x(c, hn::IfThenElseZero(wins, unclaimed), value, j), dx + at, n);
          unclaimed = hn::IfThenZeroElse(wins, unclaimed);
        }
      }
    });
    corner += t.pool_width * t.channels;
    output += t.channels;
  }
  const auto outside_pools = [=](Index begin, Index end) HWY_ATTR {
    for_lines(end - begin, c.width, [=](Index at, Index j, Index n) HWY_ATTR {
      store(gradient_at_x(c, splat(0), load(x + begin + at, n), j), dx + begin + at, n);
    });
  };
  for (Index row = 0; row < t.pool_height; ++row)
    outside_pools(corner + row * pitch, top + (row + 1) * pitch);
  outside_pools(top + t.pool_height * pitch, t.first_pixel_of(band + 1) * t.channels);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(add_moments);
HWY_EXPORT(normalize_lines);
HWY_EXPORT(add_gradient_sums);
HWY_EXPORT(input_gradient);
HWY_EXPORT(pick_winners);
HWY_EXPORT(pooled_input_gradient);

namespace {

// Cuts pixels into lines, and shares them out. Every pass cuts alike, so that a thread meets the
// values that it has in its cache.
class Passes {
 public:
  Passes(Kernel& k, const Tiling& tiling)
      : k_(k),
        channels_(tiling.channels),
        pixels_per_line_(pixels_per_line(channels_)),
        stride_(round_up(width(), widest_vector)),
        parts_(k.threads().count_for(work_per_value * tiling.pixels() * channels_)) {}

  Index width() const { return pixels_per_line_ * channels_; }

  // A line of value(channel).
  template <class Value>
  const float* line(const Value& value) const {
    auto* values = k_.scratch<float>(stride_);
    for (Index j = 0; j < channels_; ++j) values[j] = static_cast<float>(value(j));
    for (Index j = channels_; j < stride_; ++j) values[j] = values[j - channels_];
    return values;
  }

  // Calls body(begin, end, part) on parts of [0, items).
  template <class Body>
  void for_parts(Index items, Index grain, const Body& body) const {
    const Index grains = ceil_div(items, grain);
    k_.threads().for_each(parts_, [&](Index part, int /*lane*/) {
      body(std::min(items, grains * part / parts_ * grain),
           std::min(items, grains * (part + 1) / parts_ * grain), part);
    });
  }
  // Calls body(first value, values, part).
  template <class Body>
  void for_values(Index pixels, const Body& body) const {
    for_parts(pixels * channels_, width(),
              [&](Index begin, Index end, Index part) { body(begin, end - begin, part); });
  }

  void start_sums() {
    blocks_ = k_.scratch<float>(parts_ * 3 * stride_);
    totals_ = k_.scratch<double>(parts_ * 2 * stride_);
    std::fill_n(totals_, parts_ * 2 * stride_, 0);
  }
  LineSums sums(Index part) const {
    return {blocks_ + part * 3 * stride_, totals_ + part * 2 * stride_, stride_};
  }
  // The two totals of each channel.
  std::array<const double*, 2> finish_sums() const {
    for (Index part = 1; part < parts_; ++part)
      add_to_totals(totals_, sums(part).totals, 2 * stride_);
    for (Index pixel = 1; pixel < pixels_per_line_; ++pixel) {
      for (double* totals : {totals_, totals_ + stride_})
        add_to_totals(totals, totals + pixel * channels_, channels_);
    }
    return {totals_, totals_ + stride_};
  }

 private:
  static constexpr Index work_per_value = 24;

  // Few channels still fill whole vectors, and enough of them to keep several sums in flight.
  static Index pixels_per_line(Index channels) {
    constexpr Index least_width = 128;
    const Index whole = channels < 64 ? widest_vector / std::gcd(channels, widest_vector) : 1;
    return whole * ceil_div(least_width, whole * channels);
  }

  Kernel& k_;
  Index channels_, pixels_per_line_, stride_, parts_;
  float* blocks_ = nullptr;
  double* totals_ = nullptr;
};

float inverse_deviation(const BatchNormalizing& n, Index channel) {
  return 1 / std::sqrt(n.variance[channel] + n.epsilon);
}

ChannelLines lines_of(const BatchNormalizing& n, const Passes& passes) {
  return {.width = passes.width(),
          .rectifies = n.rectifier != Rectifier{},
          .rectifier = n.rectifier,
          .mean = passes.line([&](Index j) { return n.mean[j]; }),
          .factor = passes.line([&](Index j) { return n.gamma[j] * inverse_deviation(n, j); }),
          .beta = n.beta != nullptr ? passes.line([&](Index j) { return n.beta[j]; }) : nullptr};
}

// Takes a few bands at a time, so that picking finds them in the cache.
void add_moments_and_pick(const BatchNormalizing& n, const Passes& passes, const float* origin) {
  const Tiling& t = n.tiling;
  const float* signs =
      passes.line([&](Index j) { return n.gamma[j] == 0 ? 0 : std::copysign(1.F, n.gamma[j]); });
  const Index together = ceil_div(8192, t.pool_height * t.width * t.channels);
  passes.for_parts(t.bands(), 1, [&](Index begin, Index end, Index part) {
    for (Index first = begin; first < end; first += together) {
      const Index last = std::min(end, first + together);
      const Index size = (t.first_pixel_of(last) - t.first_pixel_of(first)) * t.channels;
      HWY_DYNAMIC_DISPATCH(add_moments)
      (n.x + t.first_pixel_of(first) * t.channels, size, passes.width(), origin, passes.sums(part));
      for (Index band = first; band < last; ++band)
        HWY_DYNAMIC_DISPATCH(pick_winners)(t, n.x, signs, band, n.winners);
    }
  });
}

// The values that are normalized, and how many pixels they make.
std::pair<const float*, Index> kept_pixels(const BatchNormalizing& n) {
  const Tiling& t = n.tiling;
  return {t.pools() ? n.winners : n.x, t.bands() * t.pools_across()};
}

}  // namespace

void tuned_batch_normalization(Kernel& k, const BatchNormalizing& n, float* y) {
  const Tiling& t = n.tiling;
  Passes passes(k, t);
  const float* origin = passes.line([&](Index j) { return t.pixels() > 0 ? n.x[j] : 0; });
  passes.start_sums();
  if (t.pools()) {
    add_moments_and_pick(n, passes, origin);
  } else {
    passes.for_values(t.pixels(), [&](Index first, Index size, Index part) {
      HWY_DYNAMIC_DISPATCH(add_moments)
      (n.x + first, size, passes.width(), origin, passes.sums(part));
    });
  }
  const auto [sums, squares] = passes.finish_sums();
  const double share = 1 / static_cast<double>(std::max<Index>(t.pixels(), 1));
  for (Index j = 0; j < t.channels; ++j) {
    const double offset = sums[j] * share;
    n.mean[j] = static_cast<float>(origin[j] + offset);
    n.variance[j] = static_cast<float>(std::max(squares[j] * share - offset * offset, 0.0));
  }
  const ChannelLines lines = lines_of(n, passes);
  const auto kept = kept_pixels(n);
  passes.for_values(kept.second, [&](Index first, Index size, Index /*part*/) {
    HWY_DYNAMIC_DISPATCH(normalize_lines)(lines, kept.first + first, size, y + first);
  });
}

void tuned_batch_gradient(Kernel& k, const BatchNormalizing& n, const float* dy,
                          const NormalizationGradients& gradients) {
  const Tiling& t = n.tiling;
  Passes passes(k, t);
  ChannelLines lines = lines_of(n, passes);
  const auto kept = kept_pixels(n);
  passes.start_sums();
  passes.for_values(kept.second, [&](Index first, Index size, Index part) {
    HWY_DYNAMIC_DISPATCH(add_gradient_sums)
    (lines, kept.first + first, dy + first, size, passes.sums(part));
  });
  const auto [sums, products] = passes.finish_sums();
  for (Index j = 0; j < t.channels; ++j) {
    gradients.beta[j] = static_cast<float>(sums[j]);
    gradients.gamma[j] = static_cast<float>(products[j] * inverse_deviation(n, j));
  }
  const float share = 1 / static_cast<float>(std::max<Index>(t.pixels(), 1));
  lines.mean_dz = passes.line([&](Index j) { return gradients.beta[j] * share; });
  lines.slope =
      passes.line([&](Index j) { return inverse_deviation(n, j) * gradients.gamma[j] * share; });
  if (t.pools()) {
    return passes.for_parts(t.bands(), 1, [&](Index begin, Index end, Index /*part*/) {
      for (Index band = begin; band < end; ++band)
        HWY_DYNAMIC_DISPATCH(pooled_input_gradient)(lines, n, dy, band, gradients.x);
    });
  }
  passes.for_values(t.pixels(), [&](Index first, Index size, Index /*part*/) {
    HWY_DYNAMIC_DISPATCH(input_gradient)(lines, n.x + first, dy + first, size, gradients.x + first);
  });
}

}  // namespace switchyard::detail
#endif
