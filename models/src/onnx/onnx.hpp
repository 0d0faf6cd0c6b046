#pragma once
// Writing a model as ONNX. This folder is built only where ONNX's protobuf classes are found.

#include <filesystem>
#include <limits>
#include <switchyard/model.hpp>

namespace switchyard::detail {

// protobuf's limit.
inline constexpr std::int64_t largest_onnx_file = std::numeric_limits<std::int32_t>::max();

// If the file would be larger than `largest_file`, the weights go to PATH.data.
void write_onnx(const Model& model, const std::filesystem::path& path,
                std::int64_t largest_file = largest_onnx_file);

}  // namespace switchyard::detail
