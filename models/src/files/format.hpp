#pragma once
// The members of a .keras archive.

#include <compare>
#include <filesystem>

#include "core/dims.hpp"
#include "io/files.hpp"

namespace switchyard::detail {

inline constexpr const char* metadata_member = "metadata.json";
inline constexpr const char* config_member = "config.json";
inline constexpr const char* weights_member = "model.weights.h5";
// What Keras has no place for. Keras ignores it.
inline constexpr const char* extra_member = "switchyard.json";

// Covers that member, and the layers and graphs that are saved as ops: the names, attributes and
// meanings of those ops cannot change without a new version.
inline constexpr Index format_version = 2;

// The Keras that wrote a file. The default stands for switchyard.
struct KerasVersion {
  int major = 0, minor = 0;

  bool is_keras() const { return major > 0; }
  auto operator<=>(const KerasVersion& other) const = default;
};

// Such a name promises another format than the archive.
inline bool has_hdf5_extension(const std::filesystem::path& path) {
  return extension_of(path) == ".h5" || extension_of(path) == ".hdf5";
}

}  // namespace switchyard::detail
