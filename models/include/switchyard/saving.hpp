#pragma once
// Reading model files. `Model::save` writes them.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <switchyard/file_options.hpp>
#include <switchyard/model.hpp>

namespace switchyard {

struct LoadOptions {
  /// Makes the C++ stand-in for a layer of the file, by the layer's name or else its class name.
  /// The function gets the layer's `config` as JSON text. The stand-in takes the layer's name and
  /// weights; a layer inside it is matched by its name, which must be the Python attribute's.
  std::map<std::string, std::function<Layer(const std::string& config)>> custom_layers{};
  /// Whether to restore the losses, the metrics and the optimizer with its state. If one of those
  /// is not supported, the model still predicts, and `fit` throws the reason. So it does for a
  /// layer's regularizer or constraint, which `false` leaves out with a warning.
  bool compile = true;
  LoadLimits limits{};
};

/// Reads a `.keras` file from Keras 2.13 on, the same unzipped as a folder, or an `.h5` file from
/// Keras 1, 2 or 3. Runs no code from the file and opens no other file. Throws, naming the cause,
/// if the file is damaged or holds layers or options that are not supported. A `.safetensors`
/// export gives a model without layers, which can only predict.
Model load_model(const std::filesystem::path& path, const LoadOptions& options = {});
/// The same, from a file's contents. The model does not refer to `bytes` afterwards.
Model load_model(std::span<const std::byte> bytes, const LoadOptions& options = {});
/// The model that Keras's `to_json` described in `json`, with fresh weights: see `load_weights`.
Model model_from_json(const std::string& json, const LoadOptions& options = {});

/// Throws if `model.save` would, and leaves `path` as it is. Call it before a long training.
void check_save(const Model& model, const std::filesystem::path& path,
                const SaveOptions& options = {});

}  // namespace switchyard
