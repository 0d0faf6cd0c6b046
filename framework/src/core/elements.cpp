#include "core/elements.hpp"

#include <cmath>
#include <limits>
#include <utility>

namespace switchyard {
namespace {

constexpr std::array<std::string_view, 6> dtype_names = {"bool",  "uint8",   "int32",
                                                         "int64", "float32", "float64"};

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::same_as<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

template <class To, class From>
bool is_exact(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<From>) {
    const double wide = value;
    return wide == std::trunc(wide) && wide >= static_cast<double>(Limits::min()) &&
           wide < static_cast<double>(Limits::max()) + 1;
  } else {
    return static_cast<std::int64_t>(static_cast<To>(value)) == static_cast<std::int64_t>(value);
  }
}

}  // namespace

std::string to_string(DType dtype) {
  return std::string(dtype_names.at(static_cast<std::size_t>(dtype)));
}

namespace detail {

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(dtype_names, name);
  if (found == dtype_names.end())
    fail_unknown("dtype", name, {dtype_names.begin(), dtype_names.end()});
  return static_cast<DType>(found - dtype_names.begin());
}

void convert(const void* source, DType from, void* target, DType to, Index count) {
  if (from == to) return copy_bytes(target, source, count * bytes_of(to));
  visit_dtype(from, [&]<class From>(From) {
    visit_dtype(to, [&]<class To>(To) {
      const auto* in = static_cast<const From*>(source);
      auto* out = static_cast<To*>(target);
      for (Index i = 0; i < count; ++i) out[i] = converted<To>(in[i]);
    });
  });
}

void check_exact(const void* source, DType from, DType to, Index count) {
  if (from == to) return;
  visit_dtype(from, [&]<class From>(From) {
    visit_dtype(to, [&]<class To>(To) {
      if constexpr (std::is_integral_v<To>) {
        const auto* in = static_cast<const From*>(source);
        for (Index i = 0; i < count; ++i) {
          require(is_exact<To>(in[i]), "the value {} at position {} is not a valid {}", in[i], i,
                  to);
        }
      }
    });
  });
}

double element_at(const void* values, DType dtype, Index position) {
  return visit_dtype(dtype, [&]<class T>(T) {
    return static_cast<double>(static_cast<const T*>(values)[position]);
  });
}

}  // namespace detail
}  // namespace switchyard
