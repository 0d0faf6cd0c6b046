#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>
#include <switchyard/dtype.hpp>
#include <switchyard/error.hpp>
#include <switchyard/shape.hpp>
#include <vector>

namespace switchyard::detail {

// The inputs do not suit an op. It is the only error that may wait until a branch is taken.
class ShapeError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args arguments);

// Throws an Error.
template <class... Args>
[[noreturn]] void fail(fmt::string_view format, const Args&... arguments) {
  throw_formatted(format, fmt::make_format_args(arguments...));
}

// Formats only on failure, so it is free on hot paths if the arguments are.
template <class... Args>
void require(bool holds, fmt::string_view format, const Args&... arguments) {
  if (!holds) [[unlikely]] {
    throw_formatted(format, fmt::make_format_args(arguments...));
  }
}

// Throws an error of the same kind, with `context` in front of its message.
[[noreturn]] void throw_in_context(std::string_view context, const Error& error);

// Runs `action`, and puts `context` in front of any Error's message.
template <class Action>
decltype(auto) in_context(std::string_view context, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw_in_context(context, error);
  }
}

// Runs a check of shapes and dtypes, so that any Error is a ShapeError.
template <class Check>
decltype(auto) checking_shapes(Check&& check) {
  try {
    return check();
  } catch (const Error& error) {
    throw ShapeError(error.what());
  }
}

// The message of the Error that `action` throws; empty if it throws none.
template <class Action>
std::string error_of(Action&& action) {
  try {
    action();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

// Refuses a name that is not one of `known`, and suggests the nearest.
[[noreturn]] void fail_unknown(std::string_view kind, std::string_view name,
                               const std::vector<std::string>& known);

// Where `name` stands among `known`; refuses it likewise if it is not there.
std::size_t position_among(std::string_view kind, std::string_view name,
                           const std::vector<std::string>& known);

// Lets fmt print any type that has a to_string.
template <class T>
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class Context>
  auto format(const T& value, Context& context) const {
    const std::string text = to_string(value);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

}  // namespace switchyard::detail

template <>
struct fmt::formatter<switchyard::DType>
    : switchyard::detail::ToStringFormatter<switchyard::DType> {};
template <>
struct fmt::formatter<switchyard::Shape>
    : switchyard::detail::ToStringFormatter<switchyard::Shape> {};
