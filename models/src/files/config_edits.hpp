#pragma once
// For rewriting older configurations.

#include "config/config.hpp"

namespace switchyard::detail {

inline bool has(const Config& config, std::string_view key) {
  return config.is_dict() && config.dict().contains(key);
}

// Removes an entry and gives it; null if there is none.
inline Config take(Config& config, const std::string& key) {
  return has(config, key) ? std::move(config.dict().extract(key).mapped()) : Config();
}

inline void rename(Config& config, const std::string& from, const std::string& to) {
  if (has(config, from)) config[to] = take(config, from);
}

// Any other value stays, and is refused by name.
inline void drop_if(Config& config, const std::string& key, const Config& harmless) {
  if (config.get(key).is_null() || config.get(key) == harmless) take(config, key);
}

}  // namespace switchyard::detail
