#include <atomic>
#include <switchyard/settings.hpp>

#include "core/fail.hpp"
#include "kernels/pool.hpp"

namespace switchyard {
namespace {

constinit std::atomic<int> chosen_threads{0};

}  // namespace

void set_num_threads(int threads) {
  detail::require(threads >= 0, "set_num_threads needs 0 or more, got {}", threads);
  chosen_threads = threads;
}

int num_threads() {
  const int threads = chosen_threads;
  return threads > 0 ? threads : detail::available_cpus();
}

}  // namespace switchyard
