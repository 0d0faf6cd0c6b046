#pragma once
// A model for the small runtime, as a safetensors file: see docs/shipping.md.

#include <filesystem>

#include "exports/graph_text.hpp"

namespace switchyard::detail {

// Raise it, and add a fixture, when a released reader would misread what is written.
inline constexpr int export_version = 1;

inline constexpr std::string_view version_key = "switchyard.version";
inline constexpr std::string_view graph_key = "switchyard.graph";
inline constexpr std::string_view checksum_key = "switchyard.checksum";

using ModelMetadata = std::map<std::string, std::vector<std::string>, std::less<>>;

struct Export : NamedFunction {
  ModelMetadata metadata{};
};

// Of the tensors, and of our other entries in the metadata.
std::string checksum_of(const TensorFile& file);

// What `model` computes in a prediction.
TensorFile export_of(const Export& model);

Export read_export(const ByteSource& source, const ExportLimits& limits);
Export read_export(const std::filesystem::path& path, const ExportLimits& limits);
Export read_export(const void* bytes, std::size_t size, const ExportLimits& limits);

}  // namespace switchyard::detail
