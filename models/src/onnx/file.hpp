#pragma once

#include <filesystem>

#include "onnx/document.hpp"

namespace switchyard::detail::to_onnx {

// The document must be tidy. If the file would be larger than `largest_file`, the weights go to
// PATH.data.
void write_document(const Document& document, const std::filesystem::path& path,
                    Index largest_file);

}  // namespace switchyard::detail::to_onnx
