#pragma once
// What the readers of tables and arrays share: their limits, and how they fail.

#include <filesystem>
#include <new>
#include <switchyard/file_options.hpp>

#include "core/fail.hpp"
#include "io/files.hpp"

namespace switchyard::detail {

inline ByteLimit data_limit(const DataLimits& limits) {
  return {limits.max_data_bytes, "max_data_bytes"};
}
inline ByteLimit unpacked_limit(const DataLimits& limits) {
  return {limits.max_unpacked_bytes, "max_unpacked_bytes"};
}

// Runs `action`. If memory runs out, throws an Error that names `source`.
template <class Action>
decltype(auto) within_memory(std::string_view source, Action&& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", source);
  }
}

// Likewise, and puts `source` in front of any other Error's message.
template <class Action>
decltype(auto) reading(std::string_view source, Action&& action) {
  return within_memory(source, [&] { return in_context(source, action); });
}

inline SharedBytes open_data(const std::filesystem::path& path, const DataLimits& limits) {
  SharedBytes file =
      within_memory(path.string(), [&] { return open_file(path, unpacked_limit(limits)); });
  data_limit(limits).check(path.string(), file->size());
  return file;
}

}  // namespace switchyard::detail
