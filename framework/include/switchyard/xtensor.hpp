#pragma once
// xtensor, under the header paths of the installed version, and its bridge to Array.
// Include this (or the umbrella header) before any code that evaluates xtensor expressions.

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/generators/xbuilder.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xbuilder.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xtensor.hpp>
#include <xtensor/xview.hpp>
#endif

#include <algorithm>
#include <cstddef>
#include <memory>
#include <switchyard/array.hpp>
#include <vector>

#if XTENSOR_VERSION_MAJOR == 0 && XTENSOR_VERSION_MINOR == 24 && XTENSOR_VERSION_PATCH <= 3 && \
    (!defined(__clang__) || __clang_major__ >= 19)
// xtensor enables this case for C++17 alone. Without it, g++ and recent clang take svector's inline
// capacity for a fixed rank, and every temporary of an xarray silently gets rank 4.
template <template <class, std::size_t, class, bool> class Vector, class Size, std::size_t capacity,
          class Allocator, bool initialize>
struct xt::detail::xtype_for_shape<Vector<Size, capacity, Allocator, initialize>> {
  template <class T, xt::layout_type layout>
  using type = xt::xarray<T, layout>;
};
#endif

namespace switchyard::detail {

template <class T>
struct XtensorBridge {
  template <class E>
  static Shape shape_of(const E& expression) {
    Shape shape;
    for (const auto size : expression.shape()) shape.push_back(size);
    return shape;
  }

  static std::vector<std::size_t> sizes_of(const Array& array) {
    std::vector<std::size_t> sizes;
    for (const std::int64_t size : array.shape()) sizes.push_back(static_cast<std::size_t>(size));
    return sizes;
  }

  template <class E>
  static Array from(const E& expression) {
    Array array = Array::zeros(shape_of(expression), dtype_of<T>);
    std::transform(expression.template cbegin<xt::layout_type::row_major>(),
                   expression.template cend<xt::layout_type::row_major>(),
                   array.mutable_values<T>().begin(),
                   [](const auto& value) { return static_cast<T>(value); });
    return array;
  }

  template <class E>
  static Array borrow_or_copy(const E& expression) {
    if constexpr (std::is_base_of_v<xt::xcontainer<E>, E>) {
      bool is_row_major = true;
      std::ptrdiff_t stride = 1;
      for (std::size_t axis = expression.dimension(); axis-- > 0;) {
        const auto size = static_cast<std::ptrdiff_t>(expression.shape()[axis]);
        is_row_major &=
            size == 1 || static_cast<std::ptrdiff_t>(expression.strides()[axis]) == stride;
        stride *= size;
      }
      if (is_row_major) return Array::borrow(expression.data(), shape_of(expression));
    }
    return from(expression);
  }

  static xt::xarray<T> copy(const Array& array) {
    const Array typed = array.dtype() == dtype_of<T> ? array : array.astype(dtype_of<T>);
    auto result = xt::xarray<T, xt::layout_type::row_major>::from_shape(sizes_of(array));
    std::copy_n(typed.values<T>().data(), typed.size(), result.data());
    return result;
  }

  static auto view(const Array& array) {
    return xt::adapt_smart_ptr<xt::layout_type::row_major>(
        array.values<T>().data(), sizes_of(array), std::make_shared<Array>(array));
  }
};

}  // namespace switchyard::detail
