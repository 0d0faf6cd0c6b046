#include "compiler/compile.hpp"
#include "core/random.hpp"
#include "graph/budget.hpp"
#include "runtime/executor.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

// Takes and returns blocks of mixed sizes, as the steps of a run do.
void run_requests(Arena& arena, Index scale) {
  arena.reset();
  std::vector<Block*> held;
  for (Index i = 1; i <= 60; ++i) {
    held.push_back(arena.take(scale * (i * i * 37 % 101)));
    if (i % 3 == 0) Arena::release(std::exchange(held[i * 7 % 11 % held.size()], nullptr));
  }
}

TEST(Arena, ARepeatedRunNeedsNoMoreThanTheFirst) {
  Arena arena(false);
  for (const Index scale : {10'000, 100, 30'000}) {
    run_requests(arena, scale);
    const Index first = arena.capacity();
    for (int again = 0; again < 3; ++again) {
      run_requests(arena, scale);
      EXPECT_EQ(arena.capacity(), first);
    }
  }
}

TEST(Arena, HoldsLittleMoreThanItsPeakAsShapesGrow) {
  Arena arena(false);
  for (Index scale = 1000; scale < 200'000; scale += 1000) run_requests(arena, scale);
  EXPECT_LT(arena.capacity(), 2 * arena.peak());
}

TEST(FreeRanges, GivesTheFirstThatFitsAmongThousands) {
  constexpr Index size = 20'000;
  std::vector<std::byte> memory(size);
  std::string map(size, '.');
  FreeRanges ranges;
  ranges.add({0, memory.data(), memory.data() + size});
  std::vector<FreeRanges::Range> held;
  for (Index i = 0; i < 20'000; ++i) {
    const auto draw = [&](int which, std::size_t bound) { return mix(which, i) % bound; };
    const std::size_t bytes = 1 + draw(0, 9);
    const std::size_t first = map.find(std::string(bytes, '.'));
    ASSERT_EQ(first != std::string::npos, std::cmp_less_equal(bytes, ranges.largest()));
    if (first != std::string::npos && (held.empty() || draw(1, 4) < (i < 10'000 ? 3 : 1))) {
      held.push_back(ranges.take(static_cast<Index>(bytes)));
      ASSERT_EQ(held.back().begin - memory.data(), first);
      map.replace(first, bytes, bytes, '#');
    } else {
      std::swap(held[draw(2, held.size())], held.back());
      ranges.add(held.back());
      std::fill_n(map.begin() + (held.back().begin - memory.data()),
                  held.back().end - held.back().begin, '.');
      held.pop_back();
    }
  }
  for (const FreeRanges::Range& range : held) ranges.add(range);
  EXPECT_EQ(ranges.largest(), size);
}

Index reserved_bytes(const Function& graph, int threads) {
  Executor executor(compile(graph), threads);
  executor.reserve(64);
  return executor.held_bytes();
}

TEST(Executor, ReservesOnlyForLanesThatCanRunABranch) {
  const Tensor x = Input({100'000});
  const Function plain{{x}, {ops::tanh(x)}};
  EXPECT_EQ(reserved_bytes(plain, 16), reserved_bytes(plain, 1));
  const auto routed_by = [&](const Tensor& index) {
    return Function{{x, index},
                    {ops::switch_case(index, {[&] { return x * 2; }, [&] { return -x; }})}};
  };
  EXPECT_EQ(reserved_bytes(routed_by(batch_index()), 16),
            reserved_bytes(routed_by(batch_index()), 1));
  EXPECT_EQ(reserved_bytes(routed_by(row_index()), 16), reserved_bytes(routed_by(row_index()), 2));
  EXPECT_GT(reserved_bytes(routed_by(row_index()), 2), reserved_bytes(routed_by(row_index()), 1));
}

// A budget of nodes stands for memory here: it can run out at every point of every pass.
TEST(Compile, OnlyAShapeErrorWaitsForItsBranch) {
  const Tensor x = Input({2});
  const Tensor index = row_index();
  const Model model({x, index}, SwitchCase({Dense(2, "relu"), Dense(2, "tanh")})(index, x));
  int refusals = 0;
  std::optional<Predictor> predictor;
  for (Index nodes = 0; !predictor; ++nodes) {
    const NodeBudget budget(nodes);
    refusals += error_of([&] { predictor = model.predictor(); }).empty() ? 0 : 1;
  }
  EXPECT_GT(refusals, 10);
  for (const int branch : {0, 1}) {
    predictor->input<int>(1)[0] = branch;
    EXPECT_NO_THROW(predictor->run());
  }
}

}  // namespace
}  // namespace switchyard::tests
