#include "kernels/vector_math.hpp"

#include "kernels/accumulate.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

template <class Function>
HWY_INLINE float fold_row(const float* x, Index count, float neutral, const Function& function) {
  Floats folded = splat(neutral);
  for_vectors(count, [&](Index i, Index n) HWY_ATTR {
    folded = function(folded, hn::IfThenElse(hn::FirstN(Tag(), n), load(x + i, n), splat(neutral)));
  });
  if (!hn::AllFalse(Tag(), hn::IsNaN(folded))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(neutral < 0 ? hn::MaxOfLanes(Tag(), folded) : hn::MinOfLanes(Tag(), folded));
}

float sum_row(const float* x, Index count) {
  return sum_in_blocks(
      count, [&](Floats sums, Index i, Index n) HWY_ATTR { return sums + load(x + i, n); });
}

void sum_short_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  std::fill_n(sums, columns, 0.F);
  // Few enough long rows at once for the hardware to fetch ahead in each.
  const Index height = stride > 4 * widest_vector ? 16 : block_length;
  for (Index first = 0; first < rows; first += height) {
    const Index last = std::min(rows, first + height);
    for_vectors(columns, [&](Index j, Index n) HWY_ATTR {
      Floats even = hn::Zero(Tag());
      Floats odd = even;
      Index row = first;
      for (; row + 1 < last; row += 2) {
        even += load(x + row * stride + j, n);
        odd += load(x + (row + 1) * stride + j, n);
      }
      if (row < last) even += load(x + row * stride + j, n);
      store(load(sums + j, n) + (even + odd), sums + j, n);
    });
  }
}

}  // namespace

void spread_rows(const float* x, Index rows, Index columns, float* y, Index stride) {
  // The rows are many and short, so they make the better inner loop.
  for (Index first = 0; first < columns; first += widest_vector) {
    if (first + widest_vector > columns) {
      for (Index row = 0; row < rows; ++row)
        std::copy(x + row * columns + first, x + (row + 1) * columns, y + row * stride + first);
      return;
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index i = first; i < first + widest_vector; i += lanes)
        store(load(x + row * columns + i), y + row * stride + i);
    }
  }
}

void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  constexpr Index few_rows = 16 * block_length;
  if (rows <= few_rows) return sum_short_columns(x, rows, columns, stride, sums);
  constexpr Index width = 256;
  for (Index j = 0; j < columns; j += width) {
    const Index count = std::min(width, columns - j);
    std::array<double, width> totals{};
    for (Index row = 0; row < rows; row += few_rows) {
      sum_short_columns(x + row * stride + j, std::min(few_rows, rows - row), count, stride,
                        sums + j);
      add_to_totals(totals.data(), sums + j, count);
    }
    convert(totals.data(), float64, sums + j, float32, count);
  }
}

void reduce_axis(Math math, const float* x, float* y, AxisSplit split) {
  const auto [outer, length, inner] = split;
  for (Index i = 0; i < outer; ++i, x += length * inner, y += inner) {
    if (math == Math::add && inner == 1) {
      *y = sum_row(x, length);
    } else if (math == Math::add) {
      sum_columns(x, length, inner, inner, y);
    } else if (inner > 1) {
      std::copy_n(x, inner, y);
      for (Index j = 1; j < length; ++j) detail::map_binary(math, y, x + j * inner, y, inner);
    } else if (math == Math::maximum) {
      *y =
          fold_row(x, length, -infinity, [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); });
    } else {
      *y = fold_row(x, length, infinity, [](Floats a, Floats b) HWY_ATTR { return minimum(a, b); });
    }
  }
}

// Rows that would leave most of a vector empty get a lane each.
constexpr Index most_narrow_columns = 7;

void softmax_narrow_rows(const float* x, Index rows, Index columns, float* y, float* log_sums) {
  constexpr Index block = 64;
  std::array<std::array<float, block>, most_narrow_columns> by_column;
  std::array<float, block> peaks, sums;
  for (Index first = 0; first < rows; first += block) {
    const Index count = std::min(block, rows - first);
    for (Index j = 0; j < columns; ++j) {
      store(splat(0), by_column[j].data() + (count - 1) / lanes * lanes);
      for (Index i = 0; i < count; ++i) by_column[j][i] = x[(first + i) * columns + j];
    }
    for (Index i = 0; i < count; i += lanes) {
      Floats peak = splat(-infinity), sum = splat(0);
      for (Index j = 0; j < columns; ++j) peak = maximum(peak, load(&by_column[j][i]));
      for (Index j = 0; j < columns; ++j) {
        const Floats term = exp(load(&by_column[j][i]) - peak);
        store(term, &by_column[j][i]);
        sum = sum + term;
      }
      const Floats scale = splat(1) / sum;
      for (Index j = 0; j < columns; ++j) store(load(&by_column[j][i]) * scale, &by_column[j][i]);
      store(peak, &peaks[i]);
      store(sum, &sums[i]);
    }
    for (Index i = 0; i < count && log_sums != nullptr; ++i)
      log_sums[first + i] = peaks[i] + std::log(sums[i]);
    for (Index j = 0; j < columns && y != nullptr; ++j) {
      for (Index i = 0; i < count; ++i) y[(first + i) * columns + j] = by_column[j][i];
    }
  }
}

void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums) {
  if (columns <= most_narrow_columns) return softmax_narrow_rows(x, rows, columns, y, log_sums);
  for (Index row = 0; row < rows; ++row, x += columns) {
    const float peak =
        fold_row(x, columns, -infinity, [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); });
    float* out = y != nullptr ? y + row * columns : nullptr;
    Floats last = hn::Zero(Tag());
    const float sum = sum_in_blocks(
        columns, [&](Floats sums, Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          last = hn::IfThenElseZero(hn::FirstN(Tag(), n), exp(load(x + i, n) - splat(peak)));
          if (out != nullptr && i + n < columns) store(last, out + i);
          return sums + last;
        });
    if (log_sums != nullptr) log_sums[row] = peak + std::log(sum);
    if (out == nullptr) continue;
    // The last vector waits in a register: reading back a partial store would stall.
    const Floats scale = splat(1 / sum);
    for_vectors(columns, [&](Index i, Index n) HWY_ATTR {
      store((i + n < columns ? load(out + i) : last) * scale, out + i, n);
    });
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(sum_columns);
HWY_EXPORT(spread_rows);
HWY_EXPORT(reduce_axis);
HWY_EXPORT(softmax_rows);

void spread_rows(const float* x, Index rows, Index columns, float* y, Index stride) {
  HWY_DYNAMIC_DISPATCH(spread_rows)(x, rows, columns, y, stride);
}

void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_columns)(x, rows, columns, stride, sums);
}

void reduce_axis(Math math, const float* x, float* y, AxisSplit split) {
  HWY_DYNAMIC_DISPATCH(reduce_axis)(math, x, y, split);
}

void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(x, rows, columns, y, log_sums);
}

}  // namespace switchyard::detail
#endif
