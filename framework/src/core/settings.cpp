#include <atomic>
#include <random>
#include <switchyard/settings.hpp>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "kernels/threads.hpp"

namespace switchyard {
namespace {

std::atomic<std::uint64_t>& seed_stream() {
  static std::atomic<std::uint64_t> stream{detail::mix(std::random_device()(), 0)};
  return stream;
}

std::atomic<int> chosen_threads{0};

}  // namespace

void set_random_seed(std::uint64_t seed) { seed_stream() = detail::mix(seed, 0); }

std::uint64_t detail::next_seed() { return mix(seed_stream()++, 1); }

void set_num_threads(int threads) {
  detail::require(threads >= 0, "set_num_threads needs 0 or more, got {}", threads);
  chosen_threads = threads;
}

int num_threads() {
  const int threads = chosen_threads;
  return threads > 0 ? threads : detail::available_cpus();
}

}  // namespace switchyard
