#pragma once

namespace switchyard::detail {

// Switches for tests. With passes and tuned kernels off, a plan is the reference for the others.
struct EngineOptions {
  bool passes = true;
  bool tuned = true;
  bool poison = false;  // Fills new buffers with NaN.
};

// Read whenever a plan is made.
inline EngineOptions& engine_options() {
  static EngineOptions options;
  return options;
}

}  // namespace switchyard::detail
