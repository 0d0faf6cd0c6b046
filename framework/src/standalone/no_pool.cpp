#include "kernels/pool.hpp"

namespace switchyard::detail {

int available_cpus() { return 1; }

struct Pool::Workers {};

Pool::Pool(int /*threads*/) {}

Pool::~Pool() = default;

void Pool::run(int lanes, const std::function<void(int)>& work) {
  for (int lane = 0; lane < lanes; ++lane) work(lane);
}

}  // namespace switchyard::detail
