#include "array_files.hpp"

#include <fmt/format.h>

#include <switchyard/datasets.hpp>
#include <switchyard/error.hpp>

#include "extensions.hpp"

namespace switchyard::cli {
namespace {

std::vector<std::string> names_to_read(const std::string& path, const NamesWanted& wanted,
                                       const DataLimits& limits) {
  std::vector<std::string> held = list_npz(path, limits);
  if (held.size() == 1) return held;
  const auto is_held = [&](const std::string& name) { return std::ranges::count(held, name) > 0; };
  if (std::ranges::all_of(wanted(), is_held)) return wanted();
  throw Error(fmt::format("{0}: it holds the arrays {1}; name one, as in {0}:{2}", path,
                          fmt::join(held, ", "), held[0]));
}

}  // namespace

std::string file_of(const std::string& source) {
  std::error_code missing;
  if (std::filesystem::exists(source, missing)) return source;
  for (std::size_t colon = 0; (colon = source.find(':', colon + 1)) != std::string::npos;) {
    if (has_extension(source.substr(0, colon), ".npz")) return source.substr(0, colon);
  }
  return source;
}

std::vector<Array> read_arrays(const std::vector<std::string>& sources, const NamesWanted& wanted,
                               const DataLimits& limits) {
  std::vector<Array> arrays;
  for (const std::string& source : sources) {
    const std::string path = file_of(source);
    if (path != source) {
      arrays.push_back(read_npz(path, source.substr(path.size() + 1), limits));
    } else if (has_extension(path, ".npz")) {
      for (const std::string& name : names_to_read(path, wanted, limits))
        arrays.push_back(read_npz(path, name, limits));
    } else {
      arrays.push_back(read_npy(path, limits));
    }
  }
  return arrays;
}

}  // namespace switchyard::cli
