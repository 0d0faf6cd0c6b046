// ops::gradients, where it meets inlining and conditionals.
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Tensor slope(const Tensor& y, const Tensor& x) { return gradients(y, {x})[0]; }

TEST(Gradients, NameATensorThatInliningWouldMerge) {
  const Tensor x = Input({1});
  const Lambda same([](const Tensor& t) { return t; });
  for (const Layer& layer : std::vector<Layer>{
           Dropout(0.5), same, Sequential({Dropout(0.5), layers::Activation("linear")})}) {
    const Tensor kept = layer(x);
    const Model model(x, slope(kept * 2 + x * 3, kept));
    for (const bool training : {false, true})
      EXPECT_EQ(model.predict(column({1}), {.training = training}).item<float>(), 2);
  }
  const Lambda by_first([](const Tensor& p, const Tensor& q) { return slope(p * 2 + q * 3, p); });
  EXPECT_EQ(Model(x, by_first(x, x)).predict(column({1})).item<float>(), 2);
}

TEST(Gradients, AreNotCutOffByAnotherUseOfTheirArgument) {
  const Tensor x = Input({1});
  const Tensor square = x * x;
  const Lambda capturing([&](const Tensor& p) { return slope(square, p) + x; });
  EXPECT_EQ(Model(x, capturing(x)).predict(column({3})).item<float>(), 9);
  const Lambda given(
      [](const Tensor& y, const Tensor& p, const Tensor& q) { return slope(y, p) + q; });
  EXPECT_EQ(Model(x, given(square, x, x)).predict(column({3})).item<float>(), 9);
}

TEST(Gradients, TellApartTwoResultsThatAreOneTensorInside) {
  const Tensor x = Input({1});
  const Tensor square = x * x;
  const Tensors twins = Model(x, {square, square}).call({x});
  EXPECT_EQ(
      Model(x, slope(twins[0] * 2 + twins[1] * 3, twins[0])).predict(column({1})).item<float>(), 2);
}

TEST(Gradients, InABranchSeeAllRowsOfOuterWorkThatMixesThem) {
  const Tensor x = Input({1});
  const Array rows = column({1, 2, 3, 4});
  const auto in_branch = [&](const std::function<Tensor()>& build) {
    return Model(x, cond(x > 1, build, [&] { return x * 0; })).predict(rows);
  };
  const Tensor mean_square = mean(x * x);
  EXPECT_TRUE(near(in_branch([&] { return slope(mean_square, x); }), column({0, 1, 1.5, 2})));
  const Tensor mirrored = flip(x, 0) * x;
  EXPECT_TRUE(near(in_branch([&] { return slope(mirrored, x); }), column({0, 6, 4, 2})));
  const Tensor chosen = cond(
      x > 2, [&] { return x * x; }, [&] { return x * 5; });
  EXPECT_TRUE(near(in_branch([&] { return slope(chosen, x); }), column({0, 5, 6, 8})));
  EXPECT_TRUE(refuses([&] { in_branch([&] { return slope(mirrored * 2, x); }); },
                      {"take the gradient outside"}));
}

TEST(Gradients, SeeThroughTheLayersAroundThem) {
  const Tensor x = Input({1});
  const Lambda of_given([](const Tensor& y, const Tensor& by) { return slope(y, by); });
  EXPECT_EQ(Model(x, of_given(x * x, x)).predict(column({3})).item<float>(), 6);
  const Tensor hidden = x * 2;
  const Tensors both = Model(x, {hidden, hidden * hidden}).call({x});
  EXPECT_EQ(Model(x, slope(both[1], both[0])).predict(column({3})).item<float>(), 12);
}

TEST(Gradients, InABranchReachWorkOutsideIt) {
  const Tensor x = Input({1});
  const Tensor y = dropout(x * x, 0.5, 1);
  const Array rows = column({-1, 2, 3, -4, 5, 6, 7, 8});
  const Array want = Model(x, where(x > 0, slope(y, x), x)).predict(rows);
  EXPECT_TRUE(near(Model(x, cond(
                                x > 0, [&] { return slope(y, x); }, [&] { return x; }))
                       .predict(rows),
                   want));

  const Tensor chosen = cond(
      x > 1, [&] { return x * x; }, [&] { return x; });
  const Model across(x, cond(
                            x > 0, [&] { return slope(chosen, x); }, [&] { return x; }));
  EXPECT_TRUE(near(across.predict(rows), column({-1, 4, 6, -4, 10, 12, 14, 16})));
}

// w x^4 above 2, w^2 x^3 between 0 and 2, and x below.
Tensor piecewise(const Tensor& x, const Tensor& w) {
  const auto positive = [&] {
    return cond(
        x > 2, [&] { return w * square(square(x)); }, [&] { return w * w * x * square(x); });
  };
  return cond(x > 0, positive, [&] { return x; });
}

TEST(Gradients, OfGradientsPassThroughConditionals) {
  const auto check = [] {
    const Tensor x = Input({1});
    const Variable w(2.0F);
    const Tensor first = slope(piecewise(x, w), x);
    const Tensor second = slope(first, x);
    const Outputs got =
        Model(x, {first, second, slope(second, x), slope(first, w)}).predict(column({3, -1, 1}));
    EXPECT_TRUE(near(got[0], column({216, 1, 12})));
    EXPECT_TRUE(near(got[1], column({216, 0, 24})));
    EXPECT_TRUE(near(got[2], column({144, 0, 24})));
    EXPECT_TRUE(near(got[3], 108.0F + 12));
  };
  check();
  on_reference_path(check);
}

TEST(Gradients, APenaltyOnThemTrainsOnlyTheBranchThatRan) {
  const Tensor x = Input({1});
  const Tensor index = batch_index();
  const Variable a(3.0F);
  const Variable b(5.0F);
  const Tensor y = switch_case(index, {[&] { return a * x * x; }, [&] { return b * x; }});
  const Model model({x, index}, slope(y, x));
  model.compile({.loss = "mse"});
  // The loss is (2 a x)^2.
  const Gradients got = model.gradients({column({2}), 0}, column({0}));
  EXPECT_EQ(got.at(a).item<float>(), 96);
  EXPECT_FALSE(got.contains(b));
}

TEST(Gradients, RunNoBranchTwice) {
  const Tensor x = Input({1});
  const Tensor y = cond(
      x > 0, [&] { return ops::sinh(print("once", x)); }, [&] { return x; });
  const Model model(x, {y, slope(y, x), slope(slope(y * y, x), x)});
  EXPECT_EQ(logged([&] { (void)model.predict(column({1, -1})); }), "once [1] of shape (1, 1)\n");
}

}  // namespace
}  // namespace switchyard::tests
