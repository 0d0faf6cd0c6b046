#include "ops/attention.hpp"

#include <switchyard/layers/attention.hpp>

#include "compiler/compile.hpp"
#include "framework/planned_case.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

// Of a layer's result and the gradient at its input.
Index peak_bytes(Index steps, const MultiHeadAttentionOptions& options, bool is_causal) {
  const Tensor x = Input({None, 4});
  const Tensor kept = ops::take(x, 0, 2) > -2;
  const Tensor y = MultiHeadAttention(1, 4, options)(
      x, x, {.query_mask = kept, .value_mask = kept, .use_causal_mask = is_causal});
  Compilation training{.training = true};
  training.gradients.push_back({x});
  Executor executor(compile({{x}, {ops::sum(y)}}, training), 1);
  (void)run_plan(executor, {noise({1, steps, 4})});
  return executor.peak_bytes();
}

TEST(Attention, TrainsInMemoryThatIsLinearInTheSteps) {
  constexpr Index steps = 1500;
  constexpr Index one_mask_of_all_pairs = steps * steps;
  EXPECT_LT(peak_bytes(steps, {}, false), one_mask_of_all_pairs / 2);
  EXPECT_LT(peak_bytes(steps, {.dropout = 0.1}, true), one_mask_of_all_pairs / 2);
  EXPECT_LT(peak_bytes(steps, {.sliding_window = 9}, false), one_mask_of_all_pairs / 2);
}

// Returning the scores makes the layer use softmax and ops::dropout.
TEST(Attention, DropsWhatDropoutWouldOnTheScores) {
  for (const Shape& shape : {Shape{3, 71, 4}, Shape{3, 3, 5, 4}}) {
    const Tensor x = Input({.batch_shape = shape});
    const MultiHeadAttention layer(3, 2, {.dropout = 0.4});
    const auto output = [&](bool returns_scores) {
      const Tensor y = layer.call({x, x}, {.return_attention_scores = returns_scores})[0];
      Executor executor(compile({{x}, {ops::dropout(y, 0.5)}}, {.training = true}), 1);
      return run_plan(executor, {noise(shape)})[0];
    };
    EXPECT_TRUE(near(output(false), output(true)));
  }
}

TEST(Attention, PassesNaNAndInfinityOnAsItsPrimitivesDo) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const OpCase c{"", [](In in) { return attention({}, {in[0], in[1], in[2]}); }, {}};
  for (const float odd : {std::nanf(""), infinity, -infinity, 1e30F}) {
    for (int input = 0; input < 3; ++input) {
      std::vector arrays{noise({1, 5, 1, 1}), noise({1, 100, 1, 1}, 2), noise({1, 100, 1, 1}, 3)};
      arrays[input].mutable_values<float>()[2] = odd;
      // All the scores of one query are then infinite with the same sign.
      for (float& key : arrays[1].mutable_values<float>()) key = std::abs(key);
      const auto run = [&] {
        return PlannedCase(c, arrays, PlannedCase::Mode::value).run(arrays).value;
      };
      Array want;
      on_reference_path([&] { want = run(); });
      for_each_simd_target([&] { EXPECT_TRUE(near(run(), want)) << odd << " in input " << input; });
    }
  }
}

TEST(Attention, NamesWhatDoesNotFit) {
  const Tensor q = Input({5, 4, 2});
  const Tensor k = Input({6, 2, 2});
  const auto refused = [&](const AttentionInputs& inputs, const std::string& words) {
    return refuses([&] { (void)attention({}, inputs); }, {words});
  };
  EXPECT_TRUE(refused({q, k, Input({6, 2})}, "4 axes"));
  EXPECT_TRUE(refused({q, k, Input({7, 2, 2})}, "do not fit"));
  EXPECT_TRUE(refused({Input({5, 3, 2}), k, k}, "do not fit"));
  EXPECT_TRUE(refused({q, k, k, {Input({1, 6, 5}) > 0}}, "5 queries and 6 keys"));
}

}  // namespace
}  // namespace switchyard::tests
