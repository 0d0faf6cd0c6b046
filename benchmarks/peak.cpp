// The most float32 arithmetic that one core can do: independent multiply-adds in registers.
#include <benchmark/benchmark.h>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace benchmarks::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations.
double multiply_add(float factor) {
  constexpr int chains = 12;
  constexpr int rounds = 100'000;
  const hn::CappedTag<float, 16> tag;
  const auto f = hn::Set(tag, factor);
  hn::Vec<decltype(tag)> sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(tag, factor + static_cast<float>(i));
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, f, f);
  }
  for (const auto& sum : sums) benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(tag, sum)));
  return 2.0 * chains * rounds * static_cast<double>(hn::Lanes(tag));
}

}  // namespace benchmarks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace benchmarks {

HWY_EXPORT(multiply_add);

void peak(benchmark::State& state) {
  double operations = 0;
  while (state.KeepRunning()) operations += HWY_DYNAMIC_DISPATCH(multiply_add)(0.5F);
  state.counters["FLOP"] = {operations, benchmark::Counter::kIsRate};
}
BENCHMARK(peak);

}  // namespace benchmarks
#endif
