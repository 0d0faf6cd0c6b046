#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/merging.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/reshaping.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using Names = std::vector<std::string>;

Layer head(const std::string& name) { return Dense(2, {.activation = "tanh", .name = name}); }
Tensor features() { return Input({.shape = {3}, .name = "x"}); }
Array three_of(int key) { return ints({key, key, key}); }

// The layers that have weights, at any depth, sorted.
Names weighted(const Model& model) {
  Names names;
  for (const Variable& weight : model.weights())
    names.push_back(weight.name().substr(0, weight.name().find('/')));
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

bool suits_keras(const Model& model) {
  return member_of(saved_bytes(model), "config.json").find("switchyard") == std::string::npos;
}

// For the model and for a loaded copy: fixing "task" leaves `layers`, and the same results.
void expect_left(const Model& built, int task, const Names& layers, bool for_keras = true) {
  SCOPED_TRACE(task);
  const Array x = noise({3, 3});
  for (const Model& model : {built, reloaded(built)}) {
    const Model one = model.specialize({{"task", task}});
    const bool is_for_rows = !model.inputs()[1].shape()[0].known();
    const Array want = model.predict({x, is_for_rows ? three_of(task) : ints({task})});
    EXPECT_EQ(one.input_names(), Names{"x"});
    EXPECT_EQ(weighted(one), layers);
    EXPECT_TRUE(near(one.predict(x), want));
    EXPECT_TRUE(near(reloaded(one).predict(x), want));
    EXPECT_EQ(suits_keras(one), for_keras);
  }
}

TEST(Specialize, KeepsOneBranchOfEitherKindOfSwitch) {
  for (const Tensor& task : {row_index("task"), batch_index("task")}) {
    const Tensor x = features();
    const SwitchCase heads({{3, head("a")}, {7, head("b")}},
                           {.default_branch = head("c"), .name = "heads"});
    const Model model({x, task}, heads(task, head("trunk")(x)));
    expect_left(model, 3, {"a", "trunk"});
    expect_left(model, 7, {"b", "trunk"});
    expect_left(model, 5, {"c", "trunk"});
    EXPECT_EQ(model.specialize({{"task", 3}}).output_names(), Names{"heads"});
  }
}

TEST(Specialize, SharesTheWeightsAndTheirFlags) {
  const Tensor x = features(), task = row_index("task");
  const Layer trunk = head("trunk"), a = head("a"), b = head("b");
  const Model model({x, task}, SwitchCase({a, b})(task, trunk(x)));
  trunk.set_trainable(false);
  const auto old_trunk = snapshot(trunk), old_a = snapshot(a), old_b = snapshot(b);
  const Model one = model.specialize({{"task", 1}});
  one.compile({.optimizer = "sgd", .loss = "mse"});
  one.train_on_batch(noise({3, 3}), noise({3, 2}));
  EXPECT_EQ(snapshot(trunk), old_trunk);
  EXPECT_EQ(snapshot(a), old_a);
  EXPECT_NE(snapshot(b), old_b);
}

TEST(Specialize, GoesThroughNestedModelsLambdasAndConditionals) {
  const Tensor inner_x = features(), inner_task = row_index("task");
  const Layer halve = Lambda([](const Tensor& t) { return ops::floor_divide(t, 2); });
  const Layer odd_or_even = Lambda([](const Tensor& t, const Tensor& h) {
    return ops::cond(
        ops::mod(t, 2) == 1, [&] { return head("odd")(h); }, [&] { return head("even")(h); });
  });
  const SwitchCase groups(
      {odd_or_even, [](const Tensor&, const Tensor& h) { return head("rest")(h); }});
  const Model inner({inner_x, inner_task}, groups(halve(inner_task), inner_task, inner_x));
  const Tensor x = features(), task = row_index("task");
  const Model model({x, task}, head("last")(inner(x, task)));
  expect_left(model, 0, {"even", "last"});
  expect_left(model, 1, {"last", "odd"});
  expect_left(model, 3, {"last", "rest"});
}

TEST(Specialize, KeepsAChoiceThatDependsOnTheData) {
  const Tensor x = features(), task = row_index("task");
  const auto by_task = [](const Tensor& t, const Tensor& h) {
    return SwitchCase({head("a"), head("b")})(t, h);
  };
  const SwitchCase outer({by_task, [](const Tensor&, const Tensor& h) { return head("c")(h); }},
                         {.name = "outer"});
  const Model model({x, task}, outer(ops::cast(ops::sum(x, 1) > 0, int32), task, x));
  expect_left(model, 1, {"b", "c"}, false);
  EXPECT_EQ(branches_of(model.specialize({{"task", 1}}).get_layer("outer")).size(), 2U);
}

TEST(Specialize, DropsCasesThatCannotHold) {
  const Tensor x = features(), task = row_index("task");
  const Tensor positive = ops::sum(x, 1) > 0;
  const auto branch = [&](const char* name) { return [=] { return head(name)(x); }; };
  const Model model({x, task}, ops::case_of({{task == 0, branch("a")},
                                             {(task == 1) & positive, branch("b")},
                                             {task == 2, branch("c")}},
                                            branch("d")));
  expect_left(model, 0, {"a"});
  expect_left(model, 1, {"b", "d"}, false);
  expect_left(model, 2, {"c"});
  expect_left(model, 3, {"d"});
}

TEST(Specialize, ExclusiveCasesStillRefuseTwoTruePredicates) {
  const Tensor x = Input({1}), task = row_index("task");
  const Model model(
      {x, task}, ops::case_of({{task == 0, [&] { return x + 1; }}, {x > 0, [&] { return -x; }}}, {},
                              {.exclusive = true}));
  const Model one = model.specialize({{"task", 0}});
  EXPECT_TRUE(near(one.predict(column({-3})), column({-2})));
  EXPECT_TRUE(refuses([&] { one.predict(column({3})); }, {"exclusive"}));
}

TEST(Specialize, AFixedInputThatLayersReadHasItsValueInEveryRow) {
  const Tensor x = features(), task = row_index("task");
  const Lambda as_flags([](const Tensor& t) { return ops::one_hot(t, 2); });
  const Tensor joined = Concatenate()(x, Embedding(2, 4, {.name = "hint"})(task), as_flags(task));
  const Model model({x, task}, SwitchCase({head("a"), head("b")})(task, joined));
  expect_left(model, 1, {"b", "hint"});
}

TEST(Specialize, ALayerMayReadAFixedInputThatHasNoRows) {
  const Tensor x = features(), task = batch_index("task");
  const Tensor hinted = x * Embedding(2, 3, {.name = "hint"})(task);
  expect_left(Model({x, task}, SwitchCase({head("a"), head("b")})(task, hinted)), 1, {"b", "hint"});
}

TEST(Specialize, DropsWhatFedOnlyOtherBranches) {
  const Tensor x = features(), task = row_index("task"),
               text = Input({.shape = {5}, .name = "text"});
  const Tensor first = Input({3}), second = Input({5});
  const Model encoders({first, second}, {head("for_x")(first), head("for_text")(second)});
  const Tensors codes = encoders.call({x, text});
  const Model model({x, task, text},
                    ops::switch_case(task, {[&] { return codes[0]; }, [&] { return codes[1]; }}));
  const Model one = model.specialize({{"task", 1}});
  EXPECT_EQ(one.input_names(), Names{"text"});
  EXPECT_EQ(weighted(one), Names{"for_text"});
  EXPECT_TRUE(
      near(one.predict(noise({3, 5})), model.predict({noise({3, 3}), three_of(1), noise({3, 5})})));
}

TEST(Specialize, FixesBooleansAndReals) {
  const Tensor x = Input({.shape = {2}, .name = "x"}),
               scale = Input({.shape = {2}, .name = "scale"});
  const Tensor flag = Input({.batch_shape = {}, .dtype = boolean, .name = "flag"});
  const Tensor scaled = ops::where(flag, x * scale, head("unused")(x));
  const Model model({x, scale, flag}, {scaled, ops::gradients(ops::sum(scaled), {scale})[0]});
  const Model one = model.specialize({{"flag", true}, {"scale", floats({2, -1})}});
  EXPECT_TRUE(one.weights().empty());
  const Outputs y = one.predict(floats({1, 2, 3, 4}, {2, 2}));
  EXPECT_TRUE(near(y[0], floats({2, -2, 6, -4}, {2, 2})));
  EXPECT_TRUE(near(y[1], floats({1, 2, 3, 4}, {2, 2})));
  const Model none = one.specialize({{"x", 3}});
  EXPECT_TRUE(near(none.predict(Feed())[0], floats({6, -3}, {1, 2})));
}

TEST(Specialize, KeepsMasksAndDropsThoseThatHideNothing) {
  const Tensor ids = Input({.shape = {4}, .dtype = int32, .name = "ids"}), task = row_index("task");
  const SwitchCase readers({Embedding(5, 3, {.mask_zero = true}), Embedding(5, 3)});
  const Model model({ids, task}, LSTM(2)(Dense(3)(readers(task, ids))));
  const Array x = ints({1, 2, 0, 0, 3, 0, 0, 0, 4, 4, 1, 2}, {3, 4});
  for (const int key : {0, 1}) {
    const Model one = model.specialize({{"task", key}});
    EXPECT_TRUE(near(reloaded(one).predict(x), model.predict({x, three_of(key)})));
    EXPECT_TRUE(suits_keras(one)) << key;
  }
}

TEST(Specialize, KeepsAFixedTrainingFlag) {
  const Tensor x = features(), task = row_index("task");
  const SwitchCase noisy({Dropout(0.5), head("b")});
  const Tensor wide = Dense(2)(x);
  const Model one =
      Model({x, task}, noisy(task, wide, {.training = false})).specialize({{"task", 0}});
  const Array rows = noise({8, 3});
  EXPECT_TRUE(near(reloaded(one).predict(rows, {.training = true}), Model(x, wide).predict(rows)));
}

TEST(Specialize, SettlesTheRoutesOfTokens) {
  const Tensor x = Input({None, 3}),
               kind = Input({.shape = {None}, .dtype = int32, .name = "kind"});
  const Model model = reloaded(
      {{x, kind}, SwitchCase({head("a"), head("b"), head("c")}, {.per_token = true})(kind, x)});
  const Array tokens = noise({2, 2, 3});
  const Model one = model.specialize({{"kind", 1}});
  EXPECT_EQ(weighted(one), Names{"b"});
  EXPECT_TRUE(near(one.predict(tokens), model.predict({tokens, ints({1, 1, 1, 1}, {2, 2})})));
  EXPECT_TRUE(near(model.specialize({{"kind", ints({2, 0})}}).predict(tokens),
                   model.predict({tokens, ints({2, 0, 2, 0}, {2, 2})})));
}

TEST(Specialize, RefusesValuesThatDoNotFit) {
  const Tensor x = Input({.shape = {None}, .name = "x"}), task = row_index("task");
  const Model model({x, task}, SwitchCase({Identity(), Identity()}, {.name = "heads"})(task, x));
  const auto refuses_value = [&](const char* name, const Array& value, const Names& words) {
    return refuses([&] { model.specialize({{name, value}}); }, words);
  };
  EXPECT_TRUE(refuses_value("tsak", 1, {"tsak", "task"}));
  EXPECT_TRUE(refuses_value("task", 2, {"heads", "index 2"}));
  EXPECT_TRUE(refuses_value("task", 0.5, {"task", "0.5"}));
  EXPECT_TRUE(refuses_value("task", ints({0, 1}), {"task", "(2,)", "one row"}));
  EXPECT_TRUE(refuses_value("x", 1, {"\"x\"", "free sizes"}));
}

}  // namespace
}  // namespace switchyard::tests
