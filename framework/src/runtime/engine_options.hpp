#pragma once

namespace switchyard::detail {

// Switches for tests. With optimising and tuned kernels off, a plan is the reference for the
// others.
struct EngineOptions {
  bool optimizes = true;
  bool tuned = true;
  bool poison = false;  // Fills new buffers with NaN.
};

// The default for new plans.
inline EngineOptions& engine_options() {
  static EngineOptions options;
  return options;
}

}  // namespace switchyard::detail
