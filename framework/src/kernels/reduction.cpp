#include "kernels/reduction.hpp"

#include <limits>
#include <span>

#include "kernels/general.hpp"

namespace switchyard::detail {
namespace {

// Results are made this many at a time.
constexpr Index tile_size = 256;

// The loop over the axes that are folded away, or over the others.
StridedLoop<1> loop_over(const AxisFold& r, bool folded) {
  Dims shape = r.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (((r.axes >> axis & 1U) != 0) != folded) shape[axis] = 1;
  }
  return {shape, {r.shape.strides()}};
}

template <class Visit>
void for_each_row(const StridedLoop<1>& loop, const Visit& visit) {
  for (Index plane = 0, planes = loop.planes(); plane < planes; ++plane) {
    const Index first = loop.plane_offsets(plane)[0];
    for (Index row = 0; row < loop.rows(); ++row) visit(first + row * loop.row_stride(0));
  }
}

// Folds one row of terms into each of `count` results, which start `step` elements apart.
template <auto function, class T, class Result>
void fold_into(Result* results, Index count, const T* x, Index step, const StridedLoop<1>& terms) {
  const Index length = terms.columns();
  if (terms.column_stride(0) == 1) {
    for (Index j = 0; j < count; ++j, x += step) {
      Result result = results[j];
      for (Index i = 0; i < length; ++i) result = function(result, x[i]);
      results[j] = result;
    }
    return;
  }
  // The last axis is kept, so `step` is 1.
  for (Index i = 0; i < length; ++i) {
    const T* row = x + i * terms.column_stride(0);
    for (Index j = 0; j < count; ++j) results[j] = function(results[j], row[j]);
  }
}

void check_counts(const Index* counts, Index size) {
  for (const Index count : std::span(counts, size))
    require(count == static_cast<int>(count), "the total {} does not fit int32", count);
}

template <class T, auto function, class Result>
void fold_all(const AxisFold& r, Result start) {
  const StridedLoop<1> kept = loop_over(r, false);
  const StridedLoop<1> terms = loop_over(r, true);
  const Index term_count = terms.planes() * terms.rows() * terms.columns();
  const bool is_count = r.fold == Fold::sum && r.y_dtype == int32 &&
                        (r.x_dtype != int32 || term_count > std::numeric_limits<int>::max());
  const Index step = kept.column_stride(0);
  std::byte* y = as_bytes(r.y);
  std::array<Result, tile_size> results;
  for_each_row(kept, [&](Index row) {
    for (Index first = 0; first < kept.columns(); first += tile_size) {
      const Index count = std::min(tile_size, kept.columns() - first);
      std::fill_n(results.data(), count, start);
      if (term_count > 0) {
        const T* x = static_cast<const T*>(r.x) + row + first * step;
        for_each_row(terms, [&](Index offset) {
          fold_into<function>(results.data(), count, x + offset, step, terms);
        });
      }
      if constexpr (std::same_as<Result, Index>) {
        if (is_count) check_counts(results.data(), count);
      }
      convert(results.data(), dtype_of<Result>, y, r.y_dtype, count);
      y += count * bytes_of(r.y_dtype);
    }
  });
}

constexpr double add(double a, double b) { return a + b; }
constexpr double multiply(double a, double b) { return a * b; }

template <class T>
void reduce_as(const AxisFold& r) {
  using Limits = std::numeric_limits<T>;
  constexpr bool real = Limits::has_infinity;
  constexpr T highest = real ? Limits::infinity() : Limits::max();
  constexpr T lowest = real ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  if (r.fold == Fold::maximum) return fold_all<T, larger<T>>(r, lowest);
  if (r.fold == Fold::minimum) return fold_all<T, smaller<T>>(r, highest);
  if constexpr (real) {
    r.fold == Fold::sum ? fold_all<T, add>(r, 0.0) : fold_all<T, multiply>(r, 1.0);
  } else {
    r.fold == Fold::sum ? fold_all<T, wrapping_add>(r, Index{0})
                        : fold_all<T, wrapping_multiply>(r, Index{1});
  }
}

}  // namespace

void general_reduce(const AxisFold& reduction) {
  visit_dtype(reduction.x_dtype, [&]<class T>(T) {
    reduce_as<std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>>(reduction);
  });
}

}  // namespace switchyard::detail
