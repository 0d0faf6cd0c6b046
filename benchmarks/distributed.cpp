// Prints the median time of a step of the convolutional workload, with one thread for each rank.
// Compare `mpirun -n 1` with `mpirun -n 2`.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <switchyard/mpi.hpp>
#include <switchyard/settings.hpp>

#include "workloads.hpp"

int main() {
  using namespace benchmarks;
  const sy::MpiSession mpi;
  sy::set_num_threads(1);
  constexpr std::int64_t batch = 128;
  constexpr std::int64_t steps = 20;
  const Net net = cnn();
  net.compile();
  const sy::Array x = net.features(batch * steps);
  const sy::Array y = integers(batch * steps, net.classes);

  std::array<double, 7> milliseconds{};
  for (double& sample : milliseconds) {
    const auto start = std::chrono::steady_clock::now();
    net.model.fit(x, y, {.batch_size = batch, .verbose = 0});
    sample =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(milliseconds);
  if (mpi.rank() == 0)
    std::cout << mpi.size() << " ranks: " << milliseconds[milliseconds.size() / 2] / steps
              << " ms for each step\n";
}
