#include <gtest/gtest.h>

#include <switchyard/settings.hpp>

#include "runtime/engine_options.hpp"

namespace {

// Every test starts from the same seed and settings, with new buffers full of NaN.
class FreshStart : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    switchyard::set_random_seed(1);
    switchyard::set_num_threads(2);
    switchyard::detail::engine_options() = {.poison = true};
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new FreshStart);
  return RUN_ALL_TESTS();
}
