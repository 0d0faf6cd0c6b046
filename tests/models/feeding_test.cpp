#include "support/support.hpp"

namespace switchyard::tests {
namespace {

TEST(Feeding, AFixedInputTakesOneBlockOrOneForEachBatch) {
  const Tensor x = Input({1});
  const Tensor offset = Input({.batch_shape = {}, .name = "offset"});
  const Model model({x, offset}, x + offset);
  const Array rows = floats({1, 2, 3}, {3, 1});
  EXPECT_TRUE(near(model.predict({rows, 10}, {.batch_size = 2}), floats({11, 12, 13}, {3, 1})));
  EXPECT_TRUE(near(model.predict({rows, floats({10, 20})}, {.batch_size = 2}),
                   floats({11, 12, 23}, {3, 1})));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({rows, floats({1, 2, 3})}, {.batch_size = 2});
      },
      {"offset", "3 blocks", "2 batches"}));
}

TEST(Feeding, WithNoFreeInputAMultipleMakesBatches) {
  const Tensor x = Input({.batch_shape = {2, 1}, .name = "x"});
  const Array rows = floats({1, 2, 3, 4}, {4, 1});
  const Outputs out = Model(x, {x * 2, ops::sum(x)}).predict(rows);
  EXPECT_TRUE(near(out[0], floats({2, 4, 6, 8}, {4, 1})));
  EXPECT_TRUE(near(out[1], floats({3, 7})));
  EXPECT_TRUE(
      refuses([&] { (void)Model(x, x).predict(rows.rows(0, 3)); }, {"\"x\"", "(2, 1)", "(3, 1)"}));
  // Its first size matches the batch's, but does not come from it.
  EXPECT_TRUE(
      refuses([&] { (void)Model(x, ops::ones({2}) * ops::sum(x)).predict(rows); }, {"no rows"}));
}

TEST(Feeding, ResultsWithoutRowsCannotBeJoined) {
  const Tensor x = Input({2});
  const Model model(x, ops::sum(x, 0));
  EXPECT_TRUE(near(model.predict(floats({1, 2, 3, 4}, {2, 2})), floats({4, 6})));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict(noise({4, 2}), {.batch_size = 2});
      },
      {"no rows", "predict_on_batch"}));
}

TEST(Feeding, CastsOnlyWhatStaysExact) {
  const Tensor ids = row_index("ids");
  const Model model(ids, ids + 1);
  EXPECT_TRUE(near(model.predict(floats({1, 2})), ints({2, 3})));
  for (const double bad : {0.5, 3e9, std::nan("")}) {
    EXPECT_TRUE(refuses(
        [&] {
          (void)model.predict(Array::from<double>({1, bad}, {2}));
        },
        {"ids", "position 1", "int32"}));
  }
}

TEST(Feeding, NamesAndCountsMustMatch) {
  const Tensor a = Input({.shape = {}, .name = "left"});
  const Tensor b = Input({.shape = {}, .name = "right"});
  const Model model({a, b}, a - b);
  EXPECT_TRUE(near(model.predict({{"right", floats({1})}, {"left", floats({5})}}), floats({4})));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({{"rigth", floats({1})}, {"left", floats({5})}});
      },
      {"rigth", "did you mean \"right\""}));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({{"left", floats({5})}});
      },
      {"right", "not given"}));
  EXPECT_TRUE(refuses([&] { (void)model.predict(floats({5})); }, {"2 input", "given 1"}));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({floats({1, 2}), floats({1})});
      },
      {"\"right\" has 1 rows", "\"left\" has 2"}));
}

TEST(Feeding, FixedRowsAreFollowedThroughReshapesAndChoices) {
  const Array rows = floats({1, 2, 3, 4}, {4, 1});
  const Tensor pair = Input({.batch_shape = {2, 1}});
  EXPECT_TRUE(near(Model(pair, Flatten()(pair)).predict(rows), rows));

  const Tensor x = Input({.batch_shape = {1, 1}});
  const Tensor index = Input({.batch_shape = {1, 1}, .dtype = int32});
  const Model model({x, index}, ops::switch_case(index, {[&] { return x; }, [&] { return -x; }}));
  EXPECT_TRUE(near(model.predict({rows, ints({0, 1, 1, 0})}), floats({1, -2, -3, 4}, {4, 1})));
}

}  // namespace
}  // namespace switchyard::tests
