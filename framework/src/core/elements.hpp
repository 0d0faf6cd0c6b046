#pragma once
// Working with elements whose dtype is a run-time value.

#include <cstddef>
#include <cstring>
#include <string_view>
#include <switchyard/dtype.hpp>

#include "core/dims.hpp"

namespace switchyard::detail {

constexpr bool is_real(DType dtype) { return dtype == float32 || dtype == float64; }
constexpr bool is_integer(DType dtype) { return !is_real(dtype) && dtype != boolean; }
constexpr Index bytes_of(DType dtype) { return static_cast<Index>(size_of(dtype)); }

// The dtype in which values of two dtypes meet. An integer that meets a real takes its dtype.
constexpr DType promote(DType a, DType b) {
  for (const DType widest : {float64, float32, int64, int32, uint8}) {
    if (a == widest || b == widest) return widest;
  }
  return boolean;
}

DType parse_dtype(std::string_view name);

// Calls `action` with a zero of the dtype's C++ type.
template <class Action>
decltype(auto) visit_dtype(DType dtype, Action&& action) {
  switch (dtype) {
    case boolean: return action(bool{});
    case uint8: return action(std::uint8_t{});
    case int32: return action(std::int32_t{});
    case int64: return action(std::int64_t{});
    case float32: return action(float{});
    case float64: return action(double{});
  }
  fail("unknown dtype {}", static_cast<int>(dtype));
}

template <class Action>
decltype(auto) visit_real(DType dtype, Action&& action) {
  return dtype == float32 ? action(float{}) : action(double{});
}

// Reals are cut towards zero and saturate, and NaN becomes 0, where C++ leaves it undefined.
void convert(const void* source, DType from, void* target, DType to, Index count);
// Throws if converting to an integer or boolean dtype would change a value.
void check_exact(const void* source, DType from, DType to, Index count);
double element_at(const void* values, DType dtype, Index position);

// memcpy and memset that accept the null pointers of empty arrays.
inline void copy_bytes(void* target, const void* source, Index count) {
  if (count > 0) std::memcpy(target, source, count);
}
inline void zero_bytes(void* target, Index count) {
  if (count > 0) std::memset(target, 0, count);
}

inline const std::byte* as_bytes(const void* data) { return static_cast<const std::byte*>(data); }
inline std::byte* as_bytes(void* data) { return static_cast<std::byte*>(data); }

}  // namespace switchyard::detail
