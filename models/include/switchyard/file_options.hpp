#pragma once

#include <cstdint>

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

/// For CSV, `.npy`, `.npz` and IDX files. What passes one is refused, with the limit's name.
struct DataLimits {
  /// The file.
  std::int64_t max_data_bytes = std::int64_t{64} << 30;
  /// What no file's size bounds: a pipe or a stream, a gzipped or zipped array, and a table's texts
  /// once they are padded to one length.
  std::int64_t max_unpacked_bytes = std::int64_t{4} << 30;
  std::int64_t max_columns = 1'000'000;
};

struct SaveOptions {
  /// Those that `load_model` will be given.
  LoadLimits limits{};
  /// Without the optimizer's state, which for Adam is twice the weights, the model loads compiled
  /// as it was, but its optimizer starts afresh.
  bool include_optimizer = true;
};

struct LoadWeightsOptions {
  /// Loads the layers that fit, and reports the others instead of throwing.
  bool skip_mismatch = false;
  LoadLimits limits{};
};

}  // namespace switchyard
