#include "files/for_runtime.hpp"

#include "io/files.hpp"
#include "model/functional.hpp"

namespace switchyard::detail {
namespace {

constexpr ExportLimits limits_for_export(const LoadLimits& limits) {
  return {limits.max_file_bytes, limits.max_config_bytes, limits.max_nesting, limits.max_ops};
}
static_assert(limits_for_export({}) == ExportLimits{});

}  // namespace

TensorFile export_of(const Model& model) {
  const ModelGraph& graph = impl_of(model).graph();
  return export_of(
      Export{{graph.without_masks(), graph.input_names, graph.output_names}, model.metadata()});
}

void export_for_runtime(const Model& model, const std::filesystem::path& path) {
  const TensorFile contents = export_of(model);
  OutputFile file(path);
  write_safetensors(contents, [&](std::string_view bytes) { file.append(bytes); });
  file.commit();
}

// A length below 4 GiB, and then JSON.
bool is_safetensors(const Bytes& bytes) {
  return bytes.part(4, 5) == std::string_view("\0\0\0\0{", 5);
}

Model model_from_export(const Bytes& bytes, const LoadLimits& limits) {
  Index offset = 0;
  const auto read_next = [&](void* target, Index count) {
    bytes.read(offset, {static_cast<char*>(target), static_cast<std::size_t>(count)});
    offset += count;
  };
  Export exported = read_export(ByteSource{bytes.size(), read_next}, limits_for_export(limits));
  const Model model(exported.function.parameters, exported.function.results);
  layer_as<FunctionalImpl>(model)->stand_for_export(std::move(exported.output_names));
  model.metadata() = std::move(exported.metadata);
  return model;
}

}  // namespace switchyard::detail
