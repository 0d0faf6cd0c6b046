#pragma once
// Reading and writing model files.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <switchyard/model.hpp>

namespace switchyard {

/// A file that passes one of these is refused, with the limit's name, and is never written.
struct LoadLimits {
  /// The file, and each member of its archive once unpacked.
  std::int64_t max_file_bytes = std::int64_t{4} << 30;
  /// The JSON configuration, which may also hold at most one value for each 16 of these bytes.
  std::int64_t max_config_bytes = std::int64_t{64} << 20;
  /// Models, wrappers and branches inside one another.
  std::int64_t max_nesting = 256;
  std::int64_t max_layers = 100'000;
  /// The ops made while building, counting a shared layer once for each call.
  std::int64_t max_ops = 1'000'000;
};

struct LoadOptions {
  /// Makes the C++ stand-in for a layer of the file, by the layer's name or else its class name.
  /// The function gets the layer's `config` as JSON text. The stand-in takes the layer's name and
  /// weights; a layer inside it is matched by its name, which must be the Python attribute's.
  std::map<std::string, std::function<Layer(const std::string& config)>> custom_layers{};
  /// Whether to restore the losses, the metrics and the optimizer with its state. If one of those
  /// is not supported, the model still predicts, and `fit` throws the reason.
  bool compile = true;
  LoadLimits limits{};
};

/// Reads a `.keras` file from Keras 2.13 on, or an `.h5` file from Keras 2 or 3. Runs no code from
/// the file and opens no other file. Throws, naming the cause, if the file is damaged or holds a
/// layer or option that is not supported.
Model load_model(const std::filesystem::path& path, const LoadOptions& options = {});
/// The same, from a file's contents. The model does not refer to `bytes` afterwards.
Model load_model(std::span<const std::byte> bytes, const LoadOptions& options = {});

struct SaveOptions {
  /// Those that `load_model` will be given.
  LoadLimits limits{};
};

/// As `model.save(path)`, which throws rather than write a file beyond the default limits.
void save_model(const Model& model, const std::filesystem::path& path,
                const SaveOptions& options = {});

}  // namespace switchyard
