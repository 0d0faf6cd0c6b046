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

Model model_from_export(const std::filesystem::path& path, const LoadLimits& limits) {
  Export exported = read_export(path, limits_for_export(limits));
  const Model model(exported.function.parameters, exported.function.results);
  layer_as<FunctionalImpl>(model)->name_outputs(std::move(exported.output_names));
  model.metadata() = std::move(exported.metadata);
  return model;
}

}  // namespace switchyard::detail
