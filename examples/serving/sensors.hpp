#pragma once
// The made-up task: three kinds of sensor, each of which turns two readings into a value its own
// way.

#include <cmath>

inline constexpr int sensor_kinds = 3;

inline float true_value(int kind, float a, float b) {
  if (kind == 0) return a + b;
  return kind == 1 ? a * b : std::abs(a - b);
}
