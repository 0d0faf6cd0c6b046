#include "kernels/images/winograd_transforms.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

void winograd_weights(const float* weights, const Planes& planes) {
  const Planes p = planes;
  const auto expand = [](Floats a, Floats b, Floats c) HWY_ATTR {
    return std::array{a, (a + c + b) * splat(0.5), (a + c - b) * splat(0.5), c};
  };
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const auto tap = [&](int t) HWY_ATTR {
        return load(weights + (t * p.rows + row) * p.columns + j, p.columns - j);
      };
      const std::array columns{expand(tap(0), tap(3), tap(6)), expand(tap(1), tap(4), tap(7)),
                               expand(tap(2), tap(5), tap(8))};
      for (int r = 0; r < 4; ++r) {
        const auto values = expand(columns[0][r], columns[1][r], columns[2][r]);
        for (int c = 0; c < 4; ++c)
          store(values[c], p.data + (4 * r + c) * p.stride + row * p.row_stride() + j);
      }
    }
  }
}

void winograd_inputs(const float* x, const Index* origins, Index row_pitch, const Planes& planes) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      Floats mixed[4][4];
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) {
        const float* top = x + origins[4 * row] + c * p.columns + j;
        const Floats second = load(top + row_pitch, n);
        const Floats third = load(top + 2 * row_pitch, n);
        mixed[0][c] = load(top, n) - third;
        mixed[1][c] = second + third;
        mixed[2][c] = third - second;
        mixed[3][c] = second - load(top + 3 * row_pitch, n);
      }
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        float* target = p.data + 4 * r * p.stride + row * p.row_stride() + j;
        store(mixed[r][0] - mixed[r][2], target);
        store(mixed[r][1] + mixed[r][2], target + p.stride);
        store(mixed[r][2] - mixed[r][1], target + 2 * p.stride);
        store(mixed[r][1] - mixed[r][3], target + 3 * p.stride);
      }
    }
  }
}

void winograd_outputs(const Planes& planes, const float* bias, Bounds bounds, const Index* targets,
                      float* y) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      Floats mixed[2][4];
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) {
        const float* top = p.data + c * p.stride + row * p.row_stride() + j;
        const Floats second = load(top + 4 * p.stride);
        const Floats third = load(top + 8 * p.stride);
        mixed[0][c] = load(top) + second + third;
        mixed[1][c] = second - third - load(top + 12 * p.stride);
      }
      const Floats start = bias != nullptr ? load(bias + j, n) : splat(0);
#pragma GCC unroll 2
      for (int r = 0; r < 2; ++r) {
        const Index left = targets[4 * row + 2 * r];
        const Index right = targets[4 * row + 2 * r + 1];
        const Floats shared = start + mixed[r][1];
        if (left >= 0)
          store(clamp(shared + mixed[r][2] + mixed[r][0], bounds.low, bounds.high), y + left + j,
                n);
        if (right >= 0)
          store(clamp(shared - mixed[r][2] - mixed[r][3], bounds.low, bounds.high), y + right + j,
                n);
      }
    }
  }
}

void winograd_weight_gradients(const Planes& planes, float* dweights) {
  const Planes p = planes;
  const auto shrink = [](Floats a, Floats b, Floats c, Floats d) HWY_ATTR {
    return std::array{a + (b + c) * splat(0.5), (b - c) * splat(0.5), d + (b + c) * splat(0.5)};
  };
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const auto column = [&](int c) HWY_ATTR {
        const float* top = p.data + c * p.stride + row * p.row_stride() + j;
        return shrink(load(top), load(top + 4 * p.stride), load(top + 8 * p.stride),
                      load(top + 12 * p.stride));
      };
      const std::array columns{column(0), column(1), column(2), column(3)};
      for (int r = 0; r < 3; ++r) {
        const auto taps = shrink(columns[0][r], columns[1][r], columns[2][r], columns[3][r]);
        for (int c = 0; c < 3; ++c)
          store(taps[c], dweights + ((3 * r + c) * p.rows + row) * p.columns + j, p.columns - j);
      }
    }
  }
}

void winograd_input_gradients(const Planes& planes, const Index* origins, Index row_pitch,
                              float* dx) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      Floats mixed[4][4];
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) {
        const float* top = p.data + c * p.stride + row * p.row_stride() + j;
        const Floats second = load(top + 4 * p.stride);
        const Floats third = load(top + 8 * p.stride);
        const Floats fourth = load(top + 12 * p.stride);
        mixed[0][c] = load(top);
        mixed[1][c] = second - third + fourth;
        mixed[2][c] = second + third - load(top);
        mixed[3][c] = hn::Neg(fourth);
      }
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        const Floats* m = mixed[r];
        const Floats terms[4] = {m[0], m[1] - m[2] + m[3], m[1] + m[2] - m[0], hn::Neg(m[3])};
#pragma GCC unroll 4
        for (int c = 0; c < 4; ++c) {
          float* target = dx + origins[4 * row] + r * row_pitch + c * p.columns + j;
          store(load(target, n) + terms[c], target, n);
        }
      }
    }
  }
}

void winograd_output_gradients(const float* dy, const Index* targets, const Planes& planes) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      Floats mixed[4][2];
#pragma GCC unroll 2
      for (int c = 0; c < 2; ++c) {
        const Index above = targets[4 * row + c];
        const Index below = targets[4 * row + 2 + c];
        const Floats first = above >= 0 ? load(dy + above + j, p.columns - j) : splat(0);
        const Floats second = below >= 0 ? load(dy + below + j, p.columns - j) : splat(0);
        mixed[0][c] = first;
        mixed[1][c] = first + second;
        mixed[2][c] = first - second;
        mixed[3][c] = hn::Neg(second);
      }
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        float* target = p.data + 4 * r * p.stride + row * p.row_stride() + j;
        store(mixed[r][0], target);
        store(mixed[r][0] + mixed[r][1], target + p.stride);
        store(mixed[r][0] - mixed[r][1], target + 2 * p.stride);
        store(hn::Neg(mixed[r][1]), target + 3 * p.stride);
      }
    }
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(winograd_weights);
HWY_EXPORT(winograd_inputs);
HWY_EXPORT(winograd_outputs);
HWY_EXPORT(winograd_weight_gradients);
HWY_EXPORT(winograd_input_gradients);
HWY_EXPORT(winograd_output_gradients);

void winograd_weights(const float* weights, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_weights)(weights, planes);
}

void winograd_inputs(const float* x, const Index* origins, Index row_pitch, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_inputs)(x, origins, row_pitch, planes);
}

void winograd_outputs(const Planes& planes, const float* bias, Bounds bounds, const Index* targets,
                      float* y) {
  HWY_DYNAMIC_DISPATCH(winograd_outputs)(planes, bias, bounds, targets, y);
}

void winograd_weight_gradients(const Planes& planes, float* dweights) {
  HWY_DYNAMIC_DISPATCH(winograd_weight_gradients)(planes, dweights);
}

void winograd_input_gradients(const Planes& planes, const Index* origins, Index row_pitch,
                              float* dx) {
  HWY_DYNAMIC_DISPATCH(winograd_input_gradients)(planes, origins, row_pitch, dx);
}

void winograd_output_gradients(const float* dy, const Index* targets, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_output_gradients)(dy, targets, planes);
}

}  // namespace switchyard::detail
#endif
