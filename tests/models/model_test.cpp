#include <sstream>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/pooling.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

TEST(Model, ALoadedOneCanBeCutAtALayer) {
  const Tensor x = Input({3});
  const Dense shared(4, {.name = "shared"});
  const Tensor hidden = Dense(4, {.activation = "tanh", .name = "hidden"})(x);
  const Sequential nested({Dense(2, {.name = "inner"})});
  const Model model = reloaded(Model(x, nested(shared(shared(hidden)))));
  const Model features(model.inputs(), model.output_of("hidden"));
  EXPECT_TRUE(near(features.predict(noise({2, 3})), Model(x, hidden).predict(noise({2, 3}))));
  EXPECT_TRUE(features.weights()[0].is(model.weights()[0]));
  EXPECT_TRUE(refuses([&] { model.output_of("shared"); }, {"shared", "2 times"}));
  EXPECT_TRUE(refuses([&] { model.output_of("inner"); }, {"inner", "inside"}));
}

TEST(Model, KeepsItsMetadataByteForByte) {
  const Sequential model({Input({1}), Dense(1)});
  model.metadata() = {{"classes", {"caf\u00E9", "caf\xE9", "", "NaN", std::string("\0NaN", 4)}},
                      {"\xFF", {}}};
  EXPECT_EQ(reloaded(model).metadata(), model.metadata());
}

TEST(Model, OutputsAreFoundByName) {
  const Tensor x = Input({1});
  const Model model(x,
                    {Activation("relu", {.name = "a"})(x), Activation("linear", {.name = "b"})(x)});
  const Outputs y = model.predict(floats({-2}));
  std::ostringstream text;
  text << y["b"];
  EXPECT_EQ(text.str(), "[-2] of shape (1, 1)");
  EXPECT_TRUE(refuses([&] { y["c"]; }, {"\"c\"", "a, b"}));
}

TEST(Model, TakesSpellingsThatComeFromKeras) {
  const Tensor x = Input({2});
  Tensor y = x;
  y += ops::ones(ops::shape(x));
  y *= ops::full(Shape{2}, 6);
  y -= 2;
  y /= 2;
  EXPECT_TRUE(near(Model(x, y).predict(floats({1, 2}, {1, 2})), floats({5, 8}, {1, 2})));
  EXPECT_TRUE(refuses([&] { ops::ones(x); }, {"vector", "(None, 2)"}));

  EXPECT_EQ(MaxPooling2D({2, 2}, {.strides = {1, 2}})(Input({4, 4, 1})).shape(),
            (Shape{None, 3, 2, 1}));
  const Tensor steps = Input({3, 4});
  const Model causal(steps, MultiHeadAttention(1, 2)(steps, steps, {.use_causal_mask = true}));
  Array changed = noise({1, 3, 4}).copy();
  changed.mutable_values<float>().back() = 9;
  EXPECT_EQ(values_of(causal.predict(changed))[0], values_of(causal.predict(noise({1, 3, 4})))[0]);
}

TEST(Model, NamesWhatIsEmpty) {
  const std::function<Tensor(Tensor)> nothing;
  EXPECT_TRUE(refuses([&] { Lambda{nothing}; }, {"Lambda", "empty"}));
  EXPECT_TRUE(
      refuses([&] { SwitchCase({nothing})(row_index(), Input({1})); }, {"branch 0", "empty"}));
  EXPECT_TRUE(refuses([] { Loss{std::function<Tensor(Tensor, Tensor)>()}; }, {"empty"}));
  EXPECT_TRUE(refuses([] { Sequential({}, {.name = "bare"}).predict(floats({1})); },
                      {"bare", "no layers"}));
}

}  // namespace
}  // namespace switchyard::tests
