#include "exports/export_file.hpp"

#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

#include "core/elements.hpp"
#include "core/weight_memory.hpp"
#include "exports/json.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

constexpr std::string_view our_keys = "switchyard.";
constexpr std::string_view metadata_key = "switchyard.metadata";

// Fletcher's checksum with four sums of 64 bits. It needs no library, and keeps up with a disk.
class Fletcher {
 public:
  // Each piece is padded with zeros to whole words of 32 bits.
  void add(std::string_view bytes) {
    constexpr std::size_t width = sizeof(std::uint32_t);
    auto [a, b, c, d] = sums_;
    for (std::size_t at = 0; at < bytes.size(); at += width) {
      std::uint32_t word = 0;
      if (at + width <= bytes.size()) [[likely]] {
        std::memcpy(&word, bytes.data() + at, width);
      } else {
        std::memcpy(&word, bytes.data() + at, bytes.size() - at);
      }
      a += word;
      b += a;
      c += b;
      d += c;
    }
    sums_ = {a, b, c, d};
  }

  std::string text() const {
    return fmt::format("{:016x}{:016x}{:016x}{:016x}", sums_[0], sums_[1], sums_[2], sums_[3]);
  }

 private:
  std::array<std::uint64_t, 4> sums_{};
};

const std::string& entry_of(const NamedTexts& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  require(found != metadata.end(), "it is damaged: its metadata lacks \"{}\"", key);
  return found->second;
}

void check_version(const NamedTexts& metadata) {
  require(metadata.contains(version_key) || metadata.contains(graph_key),
          "it holds only tensors, and no model that switchyard exported");
  const std::string& text = entry_of(metadata, version_key);
  int version = 0;
  const char* end = text.data() + text.size();
  require(std::from_chars(text.data(), end, version).ptr == end && version > 0,
          "it is damaged: its version is \"{}\"", text);
  require(version <= export_version,
          "it has format version {}, but this release reads up to {}; use a later one", version,
          export_version);
}

}  // namespace

std::string checksum_of(const TensorFile& file) {
  Fletcher sum;
  for (const auto& [key, text] : file.metadata) {
    if (!key.starts_with(our_keys) || key == checksum_key) continue;
    sum.add(key);
    sum.add(text);
  }
  for (const auto& [name, values] : file.tensors) {
    const Dims shape(values.shape());
    sum.add(name);
    sum.add(stored_name(values.dtype()));
    sum.add({reinterpret_cast<const char*>(shape.begin()), shape.rank() * sizeof(Index)});
    sum.add(bytes_in(values));
  }
  return sum.text();
}

TensorFile export_of(const Export& model) {
  TensorFile file;
  file.metadata.emplace(version_key, std::to_string(export_version));
  file.metadata.emplace(graph_key, write_graph_text({inline_calls(model.function, false, false),
                                                     model.input_names, model.output_names},
                                                    file.tensors));
  file.metadata.emplace(metadata_key, with_json("metadata must be UTF-8",
                                                [&] { return Json(model.metadata).dump(); }));
  file.metadata.emplace(checksum_key, checksum_of(file));
  return file;
}

Export read_export(const ByteSource& source, const ExportLimits& limits) {
  const TensorFile file = read_safetensors(source, limits, check_version);
  require(checksum_of(file) == entry_of(file.metadata, checksum_key),
          "it is damaged: its checksum does not match");
  Export model{read_graph_text(entry_of(file.metadata, graph_key), file.tensors, limits)};
  model.metadata = with_json("its metadata is damaged", [&] {
    return parse_bounded(entry_of(file.metadata, metadata_key), limits).get<ModelMetadata>();
  });
  return model;
}

Export read_export(const std::filesystem::path& path, const ExportLimits& limits) {
  std::error_code error;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
  require(!error, "{}", error.message());
  std::ifstream in(path, std::ios::binary);
  if (!in) fail("{}", std::generic_category().message(errno));
  const auto read_next = [&](void* target, Index count) {
    require(in.read(static_cast<char*>(target), count).good(), "it could not be read to its end");
  };
  return read_export(ByteSource{size, read_next}, limits);
}

Export read_export(const void* bytes, std::size_t size, const ExportLimits& limits) {
  require(std::in_range<Index>(size), "it cannot have {} bytes", size);
  const std::byte* next = as_bytes(bytes);
  const auto read_next = [&](void* target, Index count) {
    copy_bytes(target, std::exchange(next, next + count), count);
  };
  return read_export(ByteSource{static_cast<Index>(size), read_next}, limits);
}

}  // namespace switchyard::detail
