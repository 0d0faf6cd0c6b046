// What the tuned plans save: passes over memory, and memory for a batch.
#include "framework/planned_case.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;
using detail::Step;
using Mode = PlannedCase::Mode;
using Names = std::vector<std::string_view>;

// The ops that read or write whole tensors, without those that the step before them does.
Names passes_of(const OpCase& c, Mode mode) {
  const PlannedCase planned(c, c.inputs, mode);
  Names names;
  bool is_done = false;
  for (const Step& step : planned.plan().main.steps) {
    if (!is_done && !step.op->has(detail::is_view)) names.push_back(step.op->name);
    is_done = step.may_do_next;
  }
  return names;
}

TEST(Fusion, AnyActivationAndShortcutCostsAProductNoPass) {
  for (const auto activation : {relu6, silu, hard_silu, selu, softsign}) {
    const OpCase c{"",
                   [&](In in) { return activation(matmul(in[0], in[1]) + in[2]) + in[0]; },
                   {noise({4, 8}), noise({8, 8}), noise({8})},
                   {},
                   1};
    EXPECT_EQ(passes_of(c, Mode::value), Names{"dense"});
  }
}

TEST(Fusion, AnActivationsGradientCostsNoPass) {
  const auto with = [](Tensor (*activation)(const Tensor&)) {
    return passes_of({"",
                      [=](In in) { return matmul(activation(matmul(in[0], in[1])), in[1]); },
                      {noise({4, 8}), noise({8, 8})},
                      {},
                      1},
                     Mode::gradients)
        .size();
  };
  // The one pass gives the activation, whose input must be kept.
  EXPECT_EQ(with([](const Tensor& x) { return gelu(x); }),
            with([](const Tensor& x) { return x; }) + 1);
}

TEST(Fusion, ATiedTableIsNotTransposed) {
  const OpCase c{
      "", [](In in) { return matmul(in[0], transpose(in[1])); }, {noise({2, 8}), noise({50, 8})}};
  EXPECT_EQ(passes_of(c, Mode::value), Names{"dense"});
}

// With a flattening, a value that two stretches read, and weights that are worked on first.
Tensor blocks(In in) {
  const Tensor first = silu(conv(in[0], in[1], 1, "same"));
  const Tensor second = relu6(conv(first, in[2] * 0.1, 1, "same")) + first;
  const Tensor mixed = second - mean(second, 0, true) * 0.5;
  const Tensor third = conv(relu(conv(mixed, in[2] * 0.1, 2)), in[2] * 0.1, 2);
  return reshape(third, {-1, 11 * 11 * 32}) + mean(reshape(first, {-1, 48 * 48 * 32}), 1, true);
}

TEST(RowGroups, GiveWhatTheWholeBatchGives) {
  const OpCase c{"",
                 blocks,
                 {noise({7, 48, 48, 3}, 1), noise({3, 3, 3, 32}, 2), noise({3, 3, 32, 32}, 3)},
                 {},
                 1};
  Array want;
  on_reference_path([&] { want = PlannedCase(c, c.inputs, Mode::value).run(c.inputs).value; });
  for (const Mode mode : {Mode::value, Mode::value_with_constant_weights}) {
    PlannedCase planned(c, c.inputs, mode);
    EXPECT_EQ(planned.plan().stretches.size(), 2);
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(near(planned.run(c.inputs).value, want, 1e-4));
  }
}

}  // namespace
}  // namespace switchyard::tests
