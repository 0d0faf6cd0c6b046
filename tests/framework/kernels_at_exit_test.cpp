#include <cstdlib>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// It reaches OpenBLAS, Highway, the shared serial Threads and a team of its own.
Array predicted() {
  set_random_seed(1);
  const Sequential model({Input({4, 8}), Conv1D(2, 2), GRU(300), Dense(300)});
  return model.predict(noise({16, 4, 8}));
}

TEST(KernelsDeathTest, WorkWhileStaticsAreDestroyed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto predict_twice = [] {
    static Array first;
    // It is registered before the kernels' statics are made, so it runs after any destructor of
    // theirs.
    (void)std::atexit([] { std::_Exit(near(predicted(), first, 0) ? 0 : 1); });
    first = predicted();
    std::exit(2);
  };
  EXPECT_EXIT(predict_twice(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace switchyard::tests
