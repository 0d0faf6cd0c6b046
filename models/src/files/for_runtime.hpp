#pragma once
// Between a Model and the file that the small runtime runs.

#include <switchyard/file_options.hpp>
#include <switchyard/model.hpp>

#include "exports/export_file.hpp"

namespace switchyard::detail {

inline constexpr std::string_view runtime_extension = ".safetensors";

TensorFile export_of(const Model& model);
void export_for_runtime(const Model& model, const std::filesystem::path& path);
// It has ops and no layers, and is good only for predicting.
Model model_from_export(const std::filesystem::path& path, const LoadLimits& limits);

}  // namespace switchyard::detail
