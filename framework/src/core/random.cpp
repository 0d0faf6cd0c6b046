#include "core/random.hpp"

#include <atomic>
#include <random>
#include <switchyard/settings.hpp>

namespace switchyard {
namespace {

std::atomic<std::uint64_t>& seed_stream() {
  static std::atomic<std::uint64_t> stream{detail::mix(std::random_device()(), 0)};
  return stream;
}

}  // namespace

void set_random_seed(std::uint64_t seed) { seed_stream() = detail::mix(seed, 0); }

std::uint64_t detail::next_seed() { return mix(seed_stream()++, 1); }

}  // namespace switchyard
