// Times each workload. `versus` sets these times against the peers'.
#include <benchmark/benchmark.h>

#include <chrono>

#include "workloads.hpp"

namespace {

// `step` persists, since Google Benchmark calls this once for each repetition.
void time_workload(benchmark::State& state, const benchmarks::Workload& workload,
                   std::function<void()>& step) {
  if (!step) {
    step = benchmarks::make_step(workload.build(), workload.batch, workload.trains,
                                 workload.threads());
    const auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
    while (std::chrono::steady_clock::now() < warm) step();
  }
  while (state.KeepRunning()) step();
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::function<void()>> steps(benchmarks::workloads().size());
  std::size_t next = 0;
  for (const benchmarks::Workload& workload : benchmarks::workloads()) {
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
