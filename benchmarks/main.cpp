// Times each workload. `versus` sets these times against the peers'.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#include "workloads.hpp"

namespace {

// `step` persists, since Google Benchmark calls this once for each repetition.
void time_workload(benchmark::State& state, const benchmarks::Workload& workload,
                   benchmarks::Step& step) {
  if (!step) {
    step = workload.make();
    const auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
    while (std::chrono::steady_clock::now() < warm) step();
  }
  while (state.KeepRunning()) step();
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<benchmarks::Workload> workloads = benchmarks::small_workloads();
  std::ranges::move(benchmarks::dynamic_workloads(), std::back_inserter(workloads));
  std::vector<benchmarks::Step> steps(workloads.size());
  std::size_t next = 0;
  for (const benchmarks::Workload& workload : workloads) {
    const auto run = [&workload, &step = steps[next++]](benchmark::State& state) {
      time_workload(state, workload, step);
    };
    benchmark::RegisterBenchmark(workload.name.c_str(), run)
        ->Unit(benchmark::kMicrosecond)
        ->UseRealTime();
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
