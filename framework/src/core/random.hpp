#pragma once
// Counter-based random numbers: a draw is a function of its key and position, so it does not
// depend on threads, order or the standard library.

#include <cmath>
#include <cstdint>
#include <numbers>

namespace switchyard::detail {

// A well-mixed key from a key and a counter (the SplitMix64 finaliser).
constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// In [0, 1), with 24 bits so that it stays below 1 as a float.
constexpr double uniform_at(std::uint64_t key, std::uint64_t position) {
  return static_cast<double>(mix(key, position) >> 40) * 0x1p-24;
}

inline double normal_at(std::uint64_t key, std::uint64_t position) {
  const double radius = std::sqrt(-2 * std::log(1 - uniform_at(key, 2 * position)));
  return radius * std::cos(2 * std::numbers::pi * uniform_at(key, 2 * position + 1));
}

// The next key of the stream that set_random_seed starts.
std::uint64_t next_seed();

}  // namespace switchyard::detail
