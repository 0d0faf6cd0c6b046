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
};

}  // namespace switchyard
