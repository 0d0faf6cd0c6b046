#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "kernels/pool.hpp"

namespace switchyard::detail {

int available_cpus() {
  static const int cpus = tbb::info::default_concurrency();
  return cpus;
}

struct Pool::Workers : tbb::task_arena {
  using task_arena::task_arena;
};

Pool::Pool(int threads)
    : workers_(std::make_unique<Workers>(std::min(threads, available_cpus()))) {}

Pool::~Pool() = default;

void Pool::run(int lanes, const std::function<void(int)>& work) {
#if defined(__SANITIZE_THREAD__)
  // ThreadSanitizer cannot see oneTBB's synchronisation.
  std::vector<std::jthread> helpers;
  for (int lane = 1; lane < lanes; ++lane) helpers.emplace_back(work, lane);
  work(0);
#else
  workers_->execute([&] { tbb::parallel_for(0, lanes, work, tbb::static_partitioner()); });
#endif
}

}  // namespace switchyard::detail
