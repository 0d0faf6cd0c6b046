#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

TEST(ComposedOps, ACustomGradientIsThatOfTheSurrogate) {
  const Tensor x = Input({3});
  const Tensor gate = custom_gradient(x > 0, square(x));
  const Outputs got =
      Model(x, {gate, gradients(gate, {x})[0]}).predict(floats({-1, 2, 1e30}, {1, 3}));
  EXPECT_TRUE(near(got[0], floats({0, 1, 1}, {1, 3})));
  EXPECT_TRUE(near(got[1], floats({-2, 4, 0}, {1, 3})));
}

TEST(ComposedOps, CategoriesAreDrawnByTheirProbabilities) {
  const Tensor p = Input({4});
  const Tensor shares = mean(one_hot(random_categorical(ops::log(p), 20'000, 1), 4), 1);
  const Array want = floats({0, 0.25, 0.75, 0, 0.5, 0, 0.125, 0.375}, {2, 4});
  const Array got = Model(p, shares).predict(want)[0];
  EXPECT_TRUE(near(got, want, 0.012));  // Over four deviations.
  for (const int never : {0, 3, 5}) EXPECT_EQ(values_of(got)[never], 0);
}

TEST(ComposedOps, FreeSizesGiveWhatFixedOnesDo) {
  const auto results = [](const Tensor& x) {
    return Tensors{
        ops::image::resize(x, 3, 2, {.antialias = true, .crop_to_aspect_ratio = true}),
        ops::image::resize(x, 4, 2, {.interpolation = "area", .pad_to_aspect_ratio = true}),
        conv(expand_dims(x, -1), constant(noise({2, 3, 2, 1, 2})), 2, "same"),
        max_pool(expand_dims(x, -1), 2),
        roll(x, 2, 1),
        pad(x, {{0, 0}, {2, 0}, {0, 1}, {0, 0}}, "reflect")};
  };
  const Tensor fixed = Input({5, 7, 2}), free = Input({None, None, 2});
  const Outputs want = Model(fixed, results(fixed)).predict(noise({2, 5, 7, 2}));
  const Outputs got = Model(free, results(free)).predict(noise({2, 5, 7, 2}));
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(near(got[i], want[i])) << i;
}

TEST(ComposedOps, PositionsOutsideAreRefused) {
  const Tensor ids = Input({.shape = {2}, .dtype = int32});
  const auto run = [&](const Tensor& y) {
    return [&, y] { (void)Model(ids, y).predict(ints({0, 2}, {1, 2})); };
  };
  EXPECT_TRUE(refuses(run(scatter(ids, sum(ids, 1), {3, 2})), {"2 is outside [0, 2)"}));
  EXPECT_TRUE(refuses(run(segment_sum(ids, max(ids, 1), 2)), {"id 2 is outside [0, 2)"}));
  EXPECT_TRUE(refuses([&] { slice_update(ids, {0, 0}, tile(ids, {2})); }, {"do not fit"}));
  EXPECT_TRUE(refuses([&] { pad(ids, {{0, 0}, {1, 1}}, "mirror"); }, {"mirror", "reflect"}));
}

}  // namespace
}  // namespace switchyard::tests
