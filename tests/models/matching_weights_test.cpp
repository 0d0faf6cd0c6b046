// load_weights, where the model is not quite the one that was saved.
#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

// Each branch has a layer of its own, one that all share, and a bare Variable.
Model with_heads(const std::vector<int>& keys, bool as_layer = true) {
  const Tensor x = Input({2}), task = row_index();
  const Tensor trunk = Dense(2, "tanh")(x);
  const Dense shared(2);
  std::vector<Branch> branches;
  for (const int key : keys) {
    const Variable gain(noise({2}, static_cast<unsigned>(10 * keys[0] + key)));
    const Sequential head({shared, Dense(2, {.name = "own_" + std::to_string(key)})});
    branches.emplace_back(key, [=] { return head(trunk) * gain; });
  }
  const Tensor y = as_layer ? SwitchCase(branches)(task) : ops::switch_case(task, branches);
  return {{x, task}, Dense(1)(y)};
}

Array results(const Model& model, const std::vector<int>& keys) {
  return model.predict({noise({std::ssize(keys), 2}), ints(keys)});
}

TEST(LoadWeights, MatchesBranchesByKey) {
  const TemporaryFolder folder;
  for (const bool as_layer : {true, false}) {
    const Model saved = with_heads({3, 7, 9}, as_layer);
    saved.save(folder / "a.keras");
    saved.save_weights(folder / "a.weights.h5");
    for (const char* name : {"a.keras", "a.weights.h5"}) {
      for (const Model& model :
           {with_heads({9, 3, 7}, as_layer), reloaded(with_heads({7, 9, 3}, as_layer))}) {
        model.load_weights(folder / name);
        EXPECT_TRUE(near(results(model, {3, 7, 9}), results(saved, {3, 7, 9}), 0)) << name;
      }
    }
  }
}

TEST(LoadWeights, ReportsBranchesThatOnlyOneSideHas) {
  const TemporaryFolder folder;
  const auto path = folder / "a.weights.h5";
  const Model saved = with_heads({3, 7, 9}), model = with_heads({5, 9, 3});
  saved.save_weights(path);
  const auto before = snapshot(model), new_head = snapshot(model.get_layer("own_5"));
  EXPECT_TRUE(refuses([&] { model.load_weights(path); }, {"branch 7"}));
  EXPECT_TRUE(refuses([&] { with_heads({3, 7, 9, 5}).load_weights(path); }, {"branch 5"}));
  EXPECT_EQ(snapshot(model), before);

  std::vector<std::string> names;
  for (const SkippedWeight& skipped : model.load_weights(path, {.skip_mismatch = true}))
    names.push_back(skipped.weight.defined() ? skipped.weight.name() : "");
  std::ranges::sort(names);
  EXPECT_EQ(names, (std::vector<std::string>{"", "", "own_5/bias", "own_5/kernel", "variable"}));
  EXPECT_EQ(snapshot(model.get_layer("own_5")), new_head);
  EXPECT_TRUE(near(results(model, {3, 9}), results(saved, {3, 9}), 0));
}

TEST(LoadWeights, SkipsAWholeLayerOfAnotherShape) {
  const TemporaryFolder folder;
  const Layer old_first = Dense(3, {.bias_initializer = "ones"}), old_last = Dense(2);
  const Sequential saved({Input({4}), old_first, old_last});
  saved.save(folder / "a.keras");
  const Layer first = Dense(3), last = Dense(2);
  const Sequential model({Input({5}), first, last});
  const auto before = snapshot(first);
  const auto skipped = model.load_weights(folder / "a.keras", {.skip_mismatch = true});
  ASSERT_EQ(skipped.size(), 2U);
  EXPECT_TRUE(skipped[1].weight.is(first.weights()[1]));
  EXPECT_NE(skipped[1].reason.find("(5, 3), but the file has (4, 3)"), std::string::npos);
  EXPECT_EQ(snapshot(first), before);
  EXPECT_EQ(snapshot(last), snapshot(old_last));
  EXPECT_TRUE(saved.load_weights(folder / "a.keras", {.skip_mismatch = true}).empty());
}

TEST(LoadWeights, AFileWithoutKeysIsMatchedByPosition) {
  const Model saved = load_model(fixture("format2.keras")), model = clone_model(saved);
  ASSERT_NE(snapshot(model), snapshot(saved));
  model.load_weights(fixture("format2.keras"));
  EXPECT_EQ(snapshot(model), snapshot(saved));
}

}  // namespace
}  // namespace switchyard::tests
