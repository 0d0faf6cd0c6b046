#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace switchyard {

enum class DType : std::uint8_t { boolean, uint8, int32, int64, float32, float64 };
using enum DType;

/// Keras's spelling: "float32", "bool", ...
std::string to_string(DType dtype);

/// Bytes in one element.
constexpr std::size_t size_of(DType dtype) {
  if (dtype == boolean || dtype == uint8) return 1;
  return dtype == int32 || dtype == float32 ? 4 : 8;
}

/// The C++ types that an Array stores.
template <class T>
concept Element =
    std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, double>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, bool>           ? boolean
                                  : std::same_as<T, std::uint8_t> ? uint8
                                  : std::same_as<T, std::int32_t> ? int32
                                  : std::same_as<T, std::int64_t> ? int64
                                  : std::same_as<T, float>        ? float32
                                                                  : float64;

namespace detail {

template <class T>
concept Number = std::is_arithmetic_v<T>;

// The element type that stores values of any arithmetic type.
template <class T>
using Stored = std::conditional_t<
    Element<T>, T,
    std::conditional_t<std::is_floating_point_v<T>, double,
                       std::conditional_t<(sizeof(T) < 4), std::int32_t, std::int64_t>>>;

}  // namespace detail
}  // namespace switchyard
