// The functions that the engine takes from fmt's library. Their addresses make the compiler emit
// them.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const format_text)(fmt::string_view, fmt::format_args) = &fmt::vformat;
#if FMT_VERSION < 110000
// Only a build without optimisation calls these.
[[gnu::used]] const auto fail_assertion = &fmt::detail::assert_fail;
[[gnu::used]] const auto refuse_format = &fmt::detail::throw_format_error;
#endif

}  // namespace
