#include "kernels/images/winograd_transforms.hpp"

#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/images/registers-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// Not std::array, whose constructor is compiled for the baseline CPU: on Arm, it cannot make
// vectors.
template <int count>
class Line {
 public:
  template <std::same_as<Floats>... Vectors>
  HWY_INLINE Line(Vectors... vectors) : vectors_{vectors...} {}

  HWY_INLINE Floats& operator[](Index i) { return vectors_[i]; }
  HWY_INLINE const Floats& operator[](Index i) const { return vectors_[i]; }
  HWY_INLINE const Floats* begin() const { return vectors_; }
  HWY_INLINE const Floats* end() const { return vectors_ + count; }

 private:
  Floats vectors_[count];
};

HWY_INLINE Floats plus(Floats x, float factor, Floats y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Floats times(float factor, Floats x) { return splat(factor) * x; }

// The transforms along one axis, for cells of `size` outputs. The weights are a polynomial, which
// is taken at each of the points; the last point is infinity.
template <int size>
struct Axis;

template <>
struct Axis<1> {
  static constexpr int outputs = 1, points = 1, taps = 1;

  static HWY_INLINE Line<1> weights(const Line<1>& g) { return g; }
  static HWY_INLINE Line<1> inputs(const Line<1>& d) { return d; }
  static HWY_INLINE Line<1> results(const Line<1>& m) { return m; }
  static HWY_INLINE Line<1> result_gradients(const Line<1>& y) { return y; }
  static HWY_INLINE Line<1> weight_gradients(const Line<1>& u) { return u; }
};

template <>
struct Axis<2> {
  static constexpr int outputs = 2, points = 4, taps = 3;
  static constexpr std::array<float, 3> at{0, 1, -1};

  static HWY_INLINE Line<4> weights(const Line<3>& g) {
    return {g[0], g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2]};
  }
  static HWY_INLINE Line<4> inputs(const Line<4>& d) {
    return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }
  static HWY_INLINE Line<2> results(const Line<4>& m) {
    return {plus(m[0], 0.5F, m[1] + m[2]), plus(m[3], 0.5F, m[1] - m[2])};
  }
  static HWY_INLINE Line<4> result_gradients(const Line<2>& y) {
    return {y[0], times(0.5F, y[0] + y[1]), times(0.5F, y[0] - y[1]), y[1]};
  }
  static HWY_INLINE Line<3> weight_gradients(const Line<4>& u) {
    return {u[1] + u[2] + u[0], u[1] - u[2], u[1] + u[2] + u[3]};
  }
};

// These points round several times less than the usual 1 and 2, and are exact in binary.
template <>
struct Axis<4> {
  static constexpr int outputs = 4, points = 6, taps = 3;
  static constexpr float a = 0.625F, b = 1.5F, aa = a * a, bb = b * b;
  static constexpr std::array<float, 5> at{0, a, -a, b, -b};
  // The divisors of Lagrange's polynomials.
  static constexpr float n0 = 1 / (aa * bb), na = 1 / (2 * aa * (aa - bb)),
                         nb = 1 / (2 * bb * (bb - aa));

  static HWY_INLINE Line<6> weights(const Line<3>& g) {
    const Floats p = plus(g[0], aa, g[2]);
    const Floats q = plus(g[0], bb, g[2]);
    return {g[0], plus(p, a, g[1]), plus(p, -a, g[1]), plus(q, b, g[1]), plus(q, -b, g[1]), g[2]};
  }
  static HWY_INLINE Line<6> inputs(const Line<6>& d) {
    const Floats even_a = plus(d[4], -bb, d[2]);
    const Floats odd_a = plus(d[3], -bb, d[1]);
    const Floats even_b = plus(d[4], -aa, d[2]);
    const Floats odd_b = plus(d[3], -aa, d[1]);
    return {plus(plus(d[0], n0, d[4]), -(aa + bb) * n0, d[2]),
            plus(even_a, a, odd_a),
            plus(even_a, -a, odd_a),
            plus(even_b, b, odd_b),
            plus(even_b, -b, odd_b),
            plus(plus(d[5], aa * bb, d[1]), -(aa + bb), d[3])};
  }
  static HWY_INLINE Line<4> results(const Line<6>& m) {
    const Floats even_a = m[1] + m[2];
    const Floats odd_a = m[1] - m[2];
    const Floats even_b = m[3] + m[4];
    const Floats odd_b = m[3] - m[4];
    return {plus(plus(m[0], na, even_a), nb, even_b), plus(times(a * na, odd_a), b * nb, odd_b),
            plus(times(aa * na, even_a), bb * nb, even_b),
            plus(plus(m[5], a * aa * na, odd_a), b * bb * nb, odd_b)};
  }
  static HWY_INLINE Line<6> result_gradients(const Line<4>& y) {
    const Floats even_a = plus(times(na, y[0]), aa * na, y[2]);
    const Floats odd_a = plus(y[1], aa, y[3]);
    const Floats even_b = plus(times(nb, y[0]), bb * nb, y[2]);
    const Floats odd_b = plus(y[1], bb, y[3]);
    return {y[0],
            plus(even_a, a * na, odd_a),
            plus(even_a, -a * na, odd_a),
            plus(even_b, b * nb, odd_b),
            plus(even_b, -b * nb, odd_b),
            y[3]};
  }
  static HWY_INLINE Line<3> weight_gradients(const Line<6>& u) {
    const Floats even_a = u[1] + u[2];
    const Floats even_b = u[3] + u[4];
    return {u[0] + even_a + even_b, plus(times(a, u[1] - u[2]), b, u[3] - u[4]),
            plus(plus(u[5], aa, even_a), bb, even_b)};
  }
};

#define SWITCHYARD_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// Applies `across` to each row of values from read(row, column), and then `down` to each column,
// which goes to write(column, values).
template <int height, int width, auto down, auto across, class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  decltype(across(Line<width>())) rows[height];
#pragma GCC unroll 6
  for (int r = 0; r < height; ++r) {
    Line<width> row;
#pragma GCC unroll 6
    for (int c = 0; c < width; ++c) row[c] = read(r, c);
    rows[r] = across(row);
  }
  constexpr int columns = sizeof(rows[0]) / sizeof(Floats);
#pragma GCC unroll 6
  for (int c = 0; c < columns; ++c) {
    Line<height> column;
#pragma GCC unroll 6
    for (int r = 0; r < height; ++r) column[r] = rows[r][c];
    write(c, down(column));
  }
}

// Point (row, column) of a cell is in plane column * points + row, so that both the transforms
// which read planes and those which write them step through them in order.
template <int height, int width, auto down, auto across>
HWY_INLINE void pixels_to_planes(const float* x, const Patches& patches, const Planes& planes) {
  const Planes p = planes;
  const Index channels = patches.channels;
  const Index row_pitch = patches.row_pitch * channels;
  for (Index i = 0; i < patches.count; ++i) {
    const Patch patch = patches.list[i];
    const bool is_whole = patch.contains(0, 0) && patch.contains(height - 1, width - 1);
    for (Index j = 0; j < round_up(p.columns, widest_vector); j += lanes) {
      const Index n = p.columns - j;
      const Index corner = patch.corner * channels + j;
      float* target = p.at(i, j);
      const auto write = [&](int /*column*/, const auto& values) SWITCHYARD_INLINE_LAMBDA {
#pragma GCC unroll 6
        for (const Floats& value : values) {
          store(value, target);
          target = opaque(target + p.stride);
        }
      };
      const float* from = x + (is_whole && n >= lanes ? corner : 0);
      Index down_step = row_pitch;
      Index across_step = channels;
      HWY_ALIGN float padded[height * width * lanes];
      if (!is_whole || n < lanes) {
#pragma GCC unroll 36
        for (int at = 0; at < height * width; ++at) store(splat(0), padded + at * lanes);
        for (int r = patch.top; r < patch.bottom && n > 0; ++r) {
          for (int c = patch.left; c < patch.right; ++c)
            store(load(x + (corner + r * row_pitch + c * channels), n),
                  padded + (r * width + c) * lanes);
        }
        from = padded;
        down_step = width * lanes;
        across_step = lanes;
      }
      transform<height, width, down, across>(
          [&](int /*row*/, int c) SWITCHYARD_INLINE_LAMBDA {
            const Index step = c + 1 < width ? across_step : down_step - c * across_step;
            return in_register(load(std::exchange(from, opaque(from + step))));
          },
          write);
    }
  }
}

// With the axes swapped, which suits the order of the planes: write(row, values).
template <class V, class H, auto down, auto across, class Write>
HWY_INLINE void planes_to_rows(const float* from, Index stride, const Write& write) {
  transform<H::points, V::points, across, down>(
      [&](int /*column*/, int /*row*/) SWITCHYARD_INLINE_LAMBDA {
        return in_register(load(std::exchange(from, opaque(from + stride))));
      },
      write);
}

template <class V, class H>
HWY_NOINLINE void weights_of(const float* panel, Index point_column, const Planes& planes) {
  const Planes p = planes;
  const Index width = round_up(p.columns, widest_vector);
  const auto expand = [&](const auto& combine) SWITCHYARD_INLINE_LAMBDA {
    for (Index row = 0; row < p.rows; ++row, panel += V::taps * H::taps * width) {
      for (Index j = 0; j < width; j += lanes) {
        const float* g = panel + j;
        const auto values = V::weights(
            {combine(g), combine(g + H::taps * width), combine(g + 2 * H::taps * width)});
        float* target = p.at(row, j);
#pragma GCC unroll 6
        for (int r = 0; r < V::points; ++r) store(values[r], target + r * p.stride);
      }
    }
  };
  if (point_column == 0 || point_column == H::points - 1) {
    const Index tap = point_column == 0 ? 0 : 2 * width;
    expand([&](const float* g) SWITCHYARD_INLINE_LAMBDA { return load(g + tap); });
  } else if constexpr (H::taps == 3) {
    const float at = H::at[point_column];
    expand([&](const float* g) SWITCHYARD_INLINE_LAMBDA {
      return plus(load(g), at, plus(load(g + width), at, load(g + 2 * width)));
    });
  }
}

template <class V, class H>
HWY_NOINLINE void inputs_of(const float* x, const Patches& patches, const Planes& planes) {
  pixels_to_planes<V::points, H::points, V::inputs, H::inputs>(x, patches, planes);
}

template <class V, class H>
HWY_NOINLINE void output_gradients_of(const float* dy, const Patches& patches,
                                      const Planes& planes) {
  pixels_to_planes<V::outputs, H::outputs, V::result_gradients, H::result_gradients>(dy, patches,
                                                                                     planes);
}

// As choose_greatest does.
HWY_INLINE Floats greatest_of(const Line<4>& members, std::uint8_t* choices) {
  using Integers = hn::RebindToSigned<Tag>;
  using Bytes = hn::Rebind<std::uint8_t, Tag>;
  Floats best = members[0];
  auto choice = hn::Zero(Integers());
#pragma GCC unroll 3
  for (int member = 1; member < 4; ++member) {
    const auto wins = hn::Or(members[member] > best, hn::IsNaN(members[member]));
    best = hn::IfThenElse(wins, members[member], best);
    choice = hn::IfThenElse(hn::RebindMask(Integers(), wins), hn::Set(Integers(), member), choice);
  }
  if (choices != nullptr) hn::StoreU(hn::DemoteTo(Bytes(), choice), Bytes(), choices);
  return best;
}

template <class V, class H>
HWY_NOINLINE void outputs_of(const Planes& planes, const Patches& patches,
                             const WinogradResult& result) {
  const Planes p = planes;
  const WinogradResult out = result;
  const Index filters = patches.channels;
  const Index row_pitch = patches.row_pitch;
  for (Index i = 0; i < patches.count; ++i) {
    const Patch patch = patches.list[i];
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      const Floats bias = out.bias != nullptr ? load(out.bias + j, n) : splat(0);
      Line<H::outputs> rows[V::outputs];
      planes_to_rows<V, H, V::results, H::results>(
          p.at(i, j), p.stride,
          [&](int r, const auto& values) SWITCHYARD_INLINE_LAMBDA { rows[r] = values; });
      float* y = out.y + patch.corner * filters + j;
      const auto finished = [&](Floats sum) SWITCHYARD_INLINE_LAMBDA {
        return clamp(sum + bias, out.bounds.low, out.bounds.high);
      };
      if (out.pools) {
#pragma GCC unroll 4
        for (int pool = 0; pool < V::outputs * H::outputs / 4 && H::outputs > 1; ++pool) {
          const int r = pool / 2;
          const int c = pool % 2;
          if (r >= patch.bottom || c >= patch.right) continue;
          const Index pixel = r * row_pitch + c;
          const Line<4> members{rows[2 * r][2 * c], rows[2 * r][2 * c + 1], rows[2 * r + 1][2 * c],
                                rows[2 * r + 1][2 * c + 1]};
          std::uint8_t* choices =
              out.choices != nullptr
                  ? out.choices + (patch.corner + pixel) * choices_stride(filters) + j
                  : nullptr;
          store(finished(greatest_of(members, choices)), y + pixel * filters, n);
        }
        continue;
      }
#pragma GCC unroll 4
      for (int r = 0; r < V::outputs; ++r) {
        if (r >= patch.bottom) break;
        float* target = opaque(y + r * row_pitch * filters);
#pragma GCC unroll 4
        for (int c = 0; c < H::outputs; ++c, target = opaque(target + filters)) {
          if (c < patch.right) store(finished(rows[r][c]), target, n);
        }
      }
    }
  }
}

template <class V, class H>
HWY_NOINLINE void weight_gradients_of(const Planes& planes, const WeightSums& sums) {
  const Planes p = planes;
  const WeightSums s = sums;
  for (Index row = 0; row < s.channels; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      planes_to_rows<V, H, V::weight_gradients, H::weight_gradients>(
          p.at(row, j), p.stride, [&](int r, const auto& values) SWITCHYARD_INLINE_LAMBDA {
#pragma GCC unroll 3
            for (int c = 0; c < H::taps; ++c) {
              float* target = s.data + (r * H::taps + c) * s.tap_step + row * s.channel_step + j;
              store(load(target, n) + values[c], target, n);
            }
          });
    }
  }
}

#undef SWITCHYARD_INLINE_LAMBDA

template <class Action>
void with_axes(CellShape shape, const Action& action) {
  if (shape == CellShape::two_by_two) return action(Axis<2>(), Axis<2>());
  if (shape == CellShape::four_by_four) return action(Axis<4>(), Axis<4>());
  action(Axis<4>(), Axis<1>());
}

}  // namespace

void pack_winograd_panels(const WeightView& weights, float* packed) {
  const WeightView w = weights;
  for (Index first = 0; first < w.filters; first += filter_panel) {
    const Index count = std::min(filter_panel, w.filters - first);
    const Index width = round_up(count, widest_vector);
    for (Index tap = 0; tap < w.taps; ++tap) {
      for (Index channel = 0; channel < w.channels; ++channel) {
        const float* row =
            w.data + tap * w.tap_step + channel * w.channel_step + first * w.filter_step;
        float* target = packed + first * w.channels * w.taps + (channel * w.taps + tap) * width;
        if (w.filter_step == 1 && count == width) {
          for (Index j = 0; j < width; j += lanes) store(load(row + j), target + j);
        } else {
          for (Index j = 0; j < count; ++j) target[j] = row[j * w.filter_step];
          for (Index j = count; j < width; ++j) target[j] = 0;
        }
      }
    }
  }
}

void winograd_weights(CellShape shape, const float* panel, Index point_column,
                      const Planes& planes) {
  with_axes(shape, [&]<class V, class H>(V, H) { weights_of<V, H>(panel, point_column, planes); });
}

void winograd_inputs(CellShape shape, const float* x, const Patches& patches,
                     const Planes& planes) {
  with_axes(shape, [&]<class V, class H>(V, H) { inputs_of<V, H>(x, patches, planes); });
}

void winograd_outputs(CellShape shape, const Planes& planes, const Patches& patches,
                      const WinogradResult& result) {
  with_axes(shape, [&]<class V, class H>(V, H) { outputs_of<V, H>(planes, patches, result); });
}

void winograd_output_gradients(CellShape shape, const float* dy, const Patches& patches,
                               const Planes& planes) {
  with_axes(shape, [&]<class V, class H>(V, H) { output_gradients_of<V, H>(dy, patches, planes); });
}

void winograd_weight_gradients(CellShape shape, const Planes& planes, const WeightSums& sums) {
  with_axes(shape, [&]<class V, class H>(V, H) { weight_gradients_of<V, H>(planes, sums); });
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(pack_winograd_panels);
HWY_EXPORT(winograd_weights);
HWY_EXPORT(winograd_inputs);
HWY_EXPORT(winograd_outputs);
HWY_EXPORT(winograd_output_gradients);
HWY_EXPORT(winograd_weight_gradients);

void pack_winograd_panels(const WeightView& weights, float* packed) {
  HWY_DYNAMIC_DISPATCH(pack_winograd_panels)(weights, packed);
}

void winograd_weights(CellShape shape, const float* panel, Index point_column,
                      const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_weights)(shape, panel, point_column, planes);
}

void winograd_inputs(CellShape shape, const float* x, const Patches& patches,
                     const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_inputs)(shape, x, patches, planes);
}

void winograd_outputs(CellShape shape, const Planes& planes, const Patches& patches,
                      const WinogradResult& result) {
  HWY_DYNAMIC_DISPATCH(winograd_outputs)(shape, planes, patches, result);
}

void winograd_output_gradients(CellShape shape, const float* dy, const Patches& patches,
                               const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_output_gradients)(shape, dy, patches, planes);
}

void winograd_weight_gradients(CellShape shape, const Planes& planes, const WeightSums& sums) {
  HWY_DYNAMIC_DISPATCH(winograd_weight_gradients)(shape, planes, sums);
}

}  // namespace switchyard::detail
#endif
