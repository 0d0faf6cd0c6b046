#pragma once
// Between a Model and the file that the small runtime runs.

#include <switchyard/file_options.hpp>
#include <switchyard/model.hpp>

#include "exports/export_file.hpp"
#include "io/bytes.hpp"

namespace switchyard::detail {

TensorFile export_of(const Model& model);
void export_for_runtime(const Model& model, const std::filesystem::path& path);

bool is_safetensors(const Bytes& bytes);
// It has ops and no layers, and is good only for predicting.
Model model_from_export(const Bytes& bytes, const LoadLimits& limits);

}  // namespace switchyard::detail
