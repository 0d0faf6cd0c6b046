#include "exports/safetensors.hpp"

#include <bit>

#include "core/elements.hpp"
#include "core/memory.hpp"
#include "core/weight_memory.hpp"
#include "exports/json.hpp"

namespace switchyard::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are stored");

constexpr std::array<std::pair<DType, std::string_view>, 6> stored_names{{{boolean, "BOOL"},
                                                                          {uint8, "U8"},
                                                                          {int32, "I32"},
                                                                          {int64, "I64"},
                                                                          {float32, "F32"},
                                                                          {float64, "F64"}}};

constexpr Index length_bytes = sizeof(std::uint64_t);

struct StoredTensor {
  std::string_view name;
  DType dtype;
  Dims shape;
  Index begin, end;
};

StoredTensor stored_tensor(std::string_view name, const Json& entry) {
  const std::vector<Index> offsets = integers_in(entry.at("data_offsets"));
  require(offsets.size() == 2 && offsets[0] >= 0 && offsets[0] <= offsets[1],
          "its offsets are out of order");
  StoredTensor tensor{name, stored_dtype(text_in(entry.at("dtype"))), {}, offsets[0], offsets[1]};
  for (const Index size : integers_in(entry.at("shape"))) {
    require(size >= 0, "a size cannot be {}", size);
    tensor.shape.push_back(size);
  }
  check_bounded(tensor.shape);
  require(tensor.end - tensor.begin == tensor.shape.size() * bytes_of(tensor.dtype),
          "{} bytes do not fit shape {}", tensor.end - tensor.begin, tensor.shape);
  return tensor;
}

// In the order of their bytes, which leave no gap and are never shared.
std::vector<StoredTensor> stored_tensors(const Json& header, Index data_bytes) {
  std::vector<StoredTensor> tensors;
  for (const auto& entry : header.get_ref<const Json::object_t&>()) {
    if (entry.first == metadata_entry) continue;
    tensors.push_back(in_context(fmt::format("tensor \"{}\" is damaged", entry.first),
                                 [&] { return stored_tensor(entry.first, entry.second); }));
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  Index end = 0;
  for (const StoredTensor& tensor : tensors) {
    require(std::exchange(end, tensor.end) == tensor.begin,
            "it is damaged: tensor \"{}\" does not start where the one before ends", tensor.name);
  }
  require(end <= data_bytes, "it is cut short: {} bytes are missing", end - data_bytes);
  require(end == data_bytes, "it is damaged: {} bytes follow its last tensor", data_bytes - end);
  return tensors;
}

Array read_values(const StoredTensor& tensor, const ByteSource& source) {
  Array values = weight_zeros(tensor.shape.to_shape(), tensor.dtype);
  ask_for_pages_now(values.mutable_data(), tensor.end - tensor.begin);
  source.read_next(values.mutable_data(), tensor.end - tensor.begin);
  const auto is_bool = [](char byte) { return byte == 0 || byte == 1; };
  require(tensor.dtype != boolean || std::ranges::all_of(bytes_in(values), is_bool),
          "it is damaged: tensor \"{}\" holds more than true and false", tensor.name);
  return values;
}

std::string read_header(const ByteSource& source, const ExportLimits& limits) {
  require(source.size <= limits.max_file_bytes, "it is larger than the limit max_file_bytes = {}",
          limits.max_file_bytes);
  require(source.size > length_bytes, "it is cut short: it has only {} bytes", source.size);
  std::uint64_t length = 0;
  source.read_next(&length, length_bytes);
  std::string header(1, '\0');
  source.read_next(header.data(), 1);
  require(length > 0 && header == "{",
          "it is not a safetensors file; `switchyard export` makes one of a .keras file");
  require(std::cmp_less_equal(length, source.size - length_bytes),
          "it is cut short, inside its header");
  require(std::cmp_less_equal(length, limits.max_config_bytes),
          "its header is larger than the limit max_config_bytes = {}", limits.max_config_bytes);
  header.resize(length);
  source.read_next(header.data() + 1, std::ssize(header) - 1);
  return header;
}

}  // namespace

std::string_view stored_name(DType dtype) {
  return std::ranges::find_if(stored_names, [&](auto entry) { return entry.first == dtype; })
      ->second;
}

DType stored_dtype(std::string_view name) {
  for (const auto& [dtype, stored] : stored_names) {
    if (stored == name) return dtype;
  }
  fail("the dtype \"{}\" is not supported", name);
}

void write_safetensors(const TensorFile& file, const ByteSink& sink) {
  Json header;
  header[metadata_entry] = file.metadata;
  // The widest elements come first, so that each is aligned although gaps are not allowed.
  std::vector<const Array*> order;
  std::size_t end = 0;
  for (const std::size_t width : {8U, 4U, 1U}) {
    for (const auto& [name, values] : file.tensors) {
      if (size_of(values.dtype()) != width) continue;
      const Dims shape(values.shape());
      Json& entry = header[name];
      entry["dtype"] = stored_name(values.dtype());
      entry["shape"] = std::vector(shape.begin(), shape.end());
      entry["data_offsets"] = std::vector{end, end + bytes_in(values).size()};
      end += bytes_in(values).size();
      order.push_back(&values);
    }
  }
  std::string text = with_json("names must be UTF-8", [&] { return header.dump(); });
  text.resize(round_up(length_bytes + std::ssize(text), cache_line) - length_bytes, ' ');
  const std::uint64_t length = text.size();
  sink({reinterpret_cast<const char*>(&length), sizeof length});
  sink(text);
  for (const Array* values : order) sink(bytes_in(*values));
}

TensorFile read_safetensors(const ByteSource& source, const ExportLimits& limits,
                            void (*check)(const NamedTexts& metadata)) {
  const std::string text = read_header(source, limits);
  return with_json("its header is damaged", [&] {
    const Json header = parse_bounded(text, limits);
    TensorFile file;
    if (header.contains(metadata_entry)) {
      for (const auto& [key, value] : header.at(metadata_entry).get_ref<const Json::object_t&>())
        file.metadata[key] = text_in(value);
    }
    check(file.metadata);
    for (const StoredTensor& tensor :
         stored_tensors(header, source.size - length_bytes - std::ssize(text))) {
      file.tensors.emplace(tensor.name, read_values(tensor, source));
    }
    return file;
  });
}

}  // namespace switchyard::detail
