// Large constants in model files.
#include <switchyard/layers/preprocessing.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using detail::Config;

// Gives the file.
std::string expect_stored(const Model& model, const Feed& x, std::size_t constants) {
  const std::string bytes = saved_bytes(model);
  EXPECT_EQ(stored_constants(bytes), constants);
  const Model copy = from_bytes(bytes);
  EXPECT_TRUE(near(copy.predict(x), model.predict(x), 0));
  EXPECT_EQ(stored_constants(saved_bytes(copy)), constants);
  return bytes;
}

TEST(LargeConstants, LoadWithTheDefaultLimits) {
  const Tensor id = row_index();
  const Model model(id, ops::take(ops::constant(wave({50000, 100})), id, 0));
  EXPECT_LT(expect_stored(model, ints({0, 49999}), 1).size(), 21'000'000U);
}

TEST(LargeConstants, AreStoredOnceWhereverTheyStand) {
  const Tensor x = Input({5000}), route = row_index();
  const auto table = [] { return ops::constant(wave({5000})); };
  const Layer shifted = Lambda([&](const Tensor& t) { return t + table(); });
  const Layer inner = Sequential({shifted, Rescaling(wave({5000}))});
  const Tensor y = SwitchCase({inner, [&](const Tensor& t) { return t * table(); }})(
      route, inner(shifted(x - table())));
  const std::string bytes = expect_stored({{x, route}, y}, {noise({2, 5000}), ints({0, 1})}, 1);
  EXPECT_LT(member_of(bytes, "config.json").size(), 20'000U);
}

TEST(LargeConstants, KeepEachDtypeAndShapeApart) {
  const Tensor x = Input({1});
  const Array flags = labels({100}, 2);
  const Layer lambda = Lambda([&](const Tensor& t) {
    Tensors parts;
    for (const DType dtype : {boolean, uint8, int32, int64, float32, float64})
      parts.push_back(t * ops::cast(ops::constant(flags.astype(dtype)), float32));
    parts.push_back(t * ops::constant(flags.reshape({1, 100})));
    parts.push_back(t * ops::constant(floats(std::vector(100, NAN))));
    return ops::concatenate(parts, 1);
  });
  expect_stored({x, lambda(x)}, noise({2, 1}), 8);
}

class Pick : public LayerImpl {
  Tensors call(const Tensors& inputs) override {
    return {ops::take(inputs[0], inputs[1], 1) * ops::constant(wave({1000}))};
  }
};

TEST(LargeConstants, AreStoredAsTheKnownParametersOfTraces) {
  const Tensor x = Input({3});
  const Layer pick = make_layer<Pick>();
  const auto picked = [&](unsigned seed) {
    return pick(x, ops::constant(labels({1000}, 3, seed)));
  };
  const std::string bytes = expect_stored({x, picked(1) + picked(1) - picked(2)}, noise({2, 3}), 3);
  EXPECT_LT(member_of(bytes, "config.json").size(), 4000U);
}

TEST(LargeConstants, StayWhereKerasFindsThemWhileTheyAreModerate) {
  const Tensor image = Input({200, 200, 3});
  const Normalization normalization(
      {.axis = {1, 2, 3}, .mean = wave({200, 200, 3}), .variance = 2.0});
  const Model stock(image, normalization(image) + ops::constant(wave({200, 3})));
  const std::string bytes = expect_stored(stock, noise({1, 200, 200, 3}), 0);
  EXPECT_EQ(member_of(bytes, "config.json").find("switchyard"), std::string::npos);

  const Tensor x = Input({1});
  expect_stored({x, Rescaling(wave({2'200'000}))(x)}, noise({1, 1}), 1);
}

TEST(LargeConstants, DoNotDisturbLoadWeights) {
  const auto build = [] {
    return Sequential({Input({100}),
                       Lambda([](const Tensor& t) { return t * ops::constant(wave({100})); }),
                       Dense(2)});
  };
  const TemporaryFolder folder;
  const Model source = build(), target = build();
  source.save(folder / "a.keras");
  ASSERT_EQ(stored_constants(read_text(folder / "a.keras")), 1U);
  target.load_weights(folder / "a.keras");
  EXPECT_EQ(snapshot(target), snapshot(source));
}

TEST(LargeConstants, ThatDoNotMatchTheFileAreRefused) {
  const auto expect_refusal = [](const std::function<void(Config::List&)>& edit,
                                 const std::vector<std::string>& words) {
    const std::string bytes = edited(
        read_text(fixture("format2.keras")),
        [&](Config& extra) { edit(extra["constants"].list()); }, "switchyard.json");
    EXPECT_TRUE(refuses([&] { from_bytes(bytes); }, words));
  };
  const auto with_size = [](std::int64_t size) {
    return [=](Config::List& types) { types[0]["shape"] = Config::List(1, size); };
  };
  expect_refusal([](Config::List& types) { types.pop_back(); }, {"no constant 3"});
  expect_refusal([](Config::List& types) { types.push_back(types[0]); }, {"constants/4"});
  expect_refusal(with_size(5), {"constants/0", "(5,)"});
  expect_refusal(with_size(-1), {"constant 0", "cannot have shape"});
  expect_refusal(with_size(2'000'000'000), {"constant 0", "bytes of weights"});
}

}  // namespace
}  // namespace switchyard::tests
