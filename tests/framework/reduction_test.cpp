#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// The last axis is longer than the kernel's tile of results.
TEST(Reductions, FoldEverySetOfAxesOfEveryDType) {
  const std::vector<int> sizes{2, 3, 2, 260};
  const Array counts = labels({2, 3, 2, 260}, 200);
  const std::vector<double> values = values_of(counts);
  for (unsigned set = 1; set < 16; ++set) {
    std::vector<int> axes;
    std::vector<int> kept = sizes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1U) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    const int size = kept[0] * kept[1] * kept[2] * kept[3];
    std::vector<double> sums(size), greatest(size), least(size, 200);
    for (int i = 0; i < std::ssize(values); ++i) {
      int at = 0;
      for (int axis = 0, stride = static_cast<int>(values.size()); axis < 4; ++axis) {
        stride /= sizes[axis];
        at = at * kept[axis] + i / stride % kept[axis];
      }
      sums[at] += values[i];
      greatest[at] = std::max(greatest[at], values[i]);
      least[at] = std::min(least[at], values[i]);
    }
    for (const DType dtype : {uint8, int32, int64, float32, float64}) {
      SCOPED_TRACE(to_string(dtype) + ", axes " + std::to_string(set));
      const Tensor x = Input({.shape = {3, 2, 260}, .dtype = dtype});
      const Model model(
          x, {ops::sum(x, axes, true), ops::max(x, axes, true), ops::min(x, axes, true)});
      const Outputs got = model.predict_on_batch(counts.astype(dtype));
      EXPECT_EQ(values_of(got[0]), sums);
      EXPECT_EQ(values_of(got[1]), greatest);
      EXPECT_EQ(values_of(got[2]), least);
    }
  }
}

// So deep that it is summed in stretches.
TEST(Products, AVeryDeepOneKeepsItsBiasAndActivation) {
  constexpr int depth = 140'000;
  const Tensor x = Input({depth});
  const Tensor y = Dense(3, {.activation = "tanh", .bias_initializer = "ones"})(x);
  const Array data = noise({2, depth});
  Array want;
  on_reference_path([&] { want = Model(x, y).predict(data)[0]; });
  EXPECT_TRUE(near(Model(x, y).predict(data), want));
}

}  // namespace
}  // namespace switchyard::tests
