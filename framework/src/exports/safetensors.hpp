#pragma once
// The safetensors container: the length of a JSON header, that header, and the tensors' bytes.

#include <functional>
#include <map>
#include <switchyard/array.hpp>

#include "exports/limits.hpp"

namespace switchyard::detail {

using NamedTexts = std::map<std::string, std::string, std::less<>>;
using NamedArrays = std::map<std::string, Array, std::less<>>;

// No tensor may have this name.
inline constexpr std::string_view metadata_entry = "__metadata__";

struct TensorFile {
  NamedTexts metadata{};
  NamedArrays tensors{};
};

// Bytes that are read once, from first to last.
struct ByteSource {
  Index size;
  std::function<void(void* target, Index count)> read_next;
};
using ByteSink = std::function<void(std::string_view bytes)>;

// As the format spells it, such as "F32".
std::string_view stored_name(DType dtype);
DType stored_dtype(std::string_view name);

void write_safetensors(const TensorFile& file, const ByteSink& sink);
// `check` sees the metadata before any tensor is looked at.
TensorFile read_safetensors(const ByteSource& source, const ExportLimits& limits,
                            void (*check)(const NamedTexts& metadata));

}  // namespace switchyard::detail
