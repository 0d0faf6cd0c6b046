#pragma once
// JSON from a file that is not trusted. Never copy or print a value: both recurse without a limit.

#include <nlohmann/json.hpp>

#include "exports/limits.hpp"

namespace switchyard::detail {

using Json = nlohmann::json;

inline Json parse_bounded(std::string_view text, const ExportLimits& limits) {
  // A value takes far more memory than its text. Each but the first follows one of these.
  constexpr Index bytes_for_a_value = 16;
  const Index values =
      std::ranges::count_if(text, [](char c) { return c == ',' || c == '[' || c == '{'; });
  require(values <= limits.max_config_bytes / bytes_for_a_value,
          "its header has more values than the limit max_config_bytes = {} allows",
          limits.max_config_bytes);
  return Json::parse(text);
}

inline const Json::array_t& list_in(const Json& value) {
  return value.get_ref<const Json::array_t&>();
}

inline const std::string& text_in(const Json& value) { return value.get_ref<const std::string&>(); }

inline std::vector<Index> integers_in(const Json& list) {
  std::vector<Index> integers;
  for (const Json& value : list_in(list)) {
    require(value.is_number_integer(), "its header has a {} in place of an integer",
            value.type_name());
    integers.push_back(value.get<Index>());
  }
  return integers;
}

// Runs `action`, and makes an Error of what the JSON library throws.
template <class Action>
decltype(auto) with_json(std::string_view problem, const Action& action) {
  try {
    return action();
  } catch (const Json::exception& error) {
    // It may quote a whole string of the file.
    constexpr std::size_t longest_reason = 200;
    const std::string_view reason = error.what();
    fail("{}: {}", problem, reason.substr(reason.find(' ') + 1, longest_reason));
  }
}

}  // namespace switchyard::detail
