#include <set>
#include <sstream>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>
#include <switchyard/plot.hpp>
#include <switchyard/profile.hpp>
#include <switchyard/saving.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// Applies `block` to each row as often as the second input says.
Model repeated(const Callable& block, int width = 1) {
  const Tensor x = Input({width});
  const Tensor turns = row_index("turns");
  const auto turn = [&](Tensor, Tensor v) { return block({v}); };
  return {{x, turns}, ops::fori_loop(0, turns, turn, {x}, {.name = "depth"})[0]};
}

std::vector<std::pair<std::string, std::int64_t>> listed(const std::vector<BranchRows>& ways) {
  std::vector<std::pair<std::string, std::int64_t>> list;
  for (const auto& [way, rows] : ways) list.emplace_back(way, rows);
  return list;
}

TEST(Loops, RoutesAreTheRowsForEachNumberOfTurnsOverAllBatches) {
  const Variable step(floats({1}));
  const Model model = repeated([&](Tensor v) { return v + ops::exp(step); });
  RouteCounts routes;
  (void)model.predict({column({0, 0, 0, 0, 0}), ints({10, 0, 9, 10, 100})},
                      {.batch_size = 2, .routes = &routes});
  EXPECT_EQ(routes.size(), 1);
  EXPECT_EQ(listed(routes.at("depth")), listed({{"0", 1}, {"9", 1}, {"10", 2}, {"100", 1}}));
}

TEST(Loops, AChangedVariableIsNamed) {
  const Tensor x = Input({2});
  const auto loop_with = [&](const Callable& body) {
    return [&, body] {
      ops::while_loop([](Tensor, Tensor v) { return ops::sum(v, 1) < 9; }, body, {x, x},
                      {.name = "growth"});
    };
  };
  EXPECT_TRUE(refuses(loop_with([](Tensor u, Tensor v) {
                        return Tensors{u, ops::concatenate({v, v}, 1)};
                      }),
                      {"growth", "variable 1", "(None, 2)", "(None, 4)"}));
  EXPECT_TRUE(refuses(loop_with([](Tensor u, Tensor v) {
                        return Tensors{ops::cast(u, int32), v};
                      }),
                      {"variable 0", "float32", "int32"}));
  EXPECT_TRUE(refuses(loop_with([](Tensor u, Tensor) { return u; }), {"1 tensors", "2 variables"}));

  const Tensor free = Input({None});
  const Tensors end = ops::fori_loop(0, 2,
                                     [](Tensor, Tensor v) {
                                       return ops::concatenate({v, v}, 1);
                                     },
                                     {free});
  EXPECT_TRUE(refuses(
      [&] {
        (void)Model(free, end[0]).predict(noise({1, 3}));
      },
      {"variable 0", "(1, 3)", "(1, 6)"}));
}

TEST(Loops, BadSettingsAreRefused) {
  const Tensor x = Input({3, 2});
  const auto same = [](Tensor v) { return v; };
  const auto always = [](Tensor) { return ops::constant(Array(true)); };
  EXPECT_TRUE(refuses([&] { ops::while_loop(same, same, {x}); }, {"while_loop", "(None, 3, 2)"}));
  EXPECT_TRUE(refuses([&] { ops::while_loop(always, same, {x}, {.maximum_iterations = -1}); },
                      {"maximum_iterations"}));
  EXPECT_TRUE(refuses([&] { ops::fori_loop(0, x, same, {x}); }, {"fori_loop", "integer"}));
  EXPECT_TRUE(refuses([&] { ops::scan(same, {x}, {}); }, {"scan", "sequence or a length"}));
  EXPECT_TRUE(refuses(
      [&] {
        ops::scan([](Tensor a, Tensor) { return a; }, {}, {x, Input({4})}, {.axis = 1});
      },
      {"sequence 1", "3 steps"}));
}

TEST(Loops, ThePredicateAndTheBodyAreCalledOnce) {
  const Tensor x = Input({2});
  int calls = 0;
  const auto predicate = [&](Tensor v) {
    ++calls;
    return Dense(1)(v) > 0;
  };
  const auto body = [&](Tensor v) {
    ++calls;
    return Dense(2)(v);
  };
  const Model model(x, ops::while_loop(predicate, body, {x}, {.maximum_iterations = 3})[0]);
  (void)model.predict(noise({4, 2}));
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(model.count_params(), 3 + 6);
}

TEST(Loops, WorkForTheBodyAloneSkipsTheRowsWithoutATurn) {
  const Tensor id = row_index("id");
  const Tensor x = Input({1});
  const Embedding before(3, 1, {.embeddings_initializer = "ones"});
  const Embedding inside(3, 1, {.embeddings_initializer = "ones"});
  const Tensor read = before(id);
  const Tensors end = ops::fori_loop(
      0, id, [&](Tensor, Tensor sum) { return sum + read + ops::sqrt(inside(id) * x); }, {x});
  const Model model({id, x}, end[0]);
  const Feed feed{ints({2, -7, 1}), column({4, -1, 9})};
  EXPECT_TRUE(near(model.predict(feed)[0], column({10, -1, 13})));
  model.compile({.loss = "mae"});
  EXPECT_TRUE(near(model.gradients(feed, column({0, 0, 0})).at(inside.weights()[0]),
                   column({0, 0.5, 2.0F / 3})));
}

TEST(Loops, AConditionalInTheBodyStillGuardsWhatNeedsNoVariable) {
  const Tensor id = row_index("id");
  const auto turn = [&](Tensor i, Tensor sum) {
    const Tensor read = ops::take(ops::constant(floats({1, 2})), id, 0);
    return ops::cond(
        id < i, [&] { return sum + read; }, [&] { return sum; });
  };
  const Tensors end = ops::fori_loop(0, 3, turn, {ops::zeros_like(ops::cast(id, float32))});
  EXPECT_TRUE(near(Model(id, end[0]).predict(ints({0, 9, 1}))[0], floats({2, 0, 2})));
}

TEST(Loops, WorkThatNeedsNoVariableRunsOnce) {
  const Tensor x = Input({20, 3});
  const Dense project(3);
  const Variable scale(floats({1, 2, 3}));
  const auto step = [&](Tensor h, Tensor slice) {
    return ops::sin(h) * ops::softmax(scale) + project(slice);
  };
  const Model model(x, ops::scan(step, {ops::take(x, 0, 1)}, {x}, {.axis = 1}).carried[0]);
  const Profile profile;
  (void)model.predict(noise({2, 20, 3}));
  std::map<std::string, std::int64_t> calls;
  for (const Profile::Entry& entry : profile.entries()) calls[entry.op] += entry.calls;
  EXPECT_EQ(calls["softmax"], 1);
  EXPECT_EQ(calls["dense"], 1);
}

TEST(Loops, StatisticsAndAddedLossesCountOnceForEachTurn) {
  const BatchNormalization normalize({.momentum = 0.5});
  const Dense doubling(1, {.use_bias = false, .activity_regularizer = regularizers::L1(1)});
  const Model model = repeated([&](Tensor v) { return doubling(v) + normalize(v) * 0; });
  doubling.set_weights({column({2})});
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.125}), .loss = "mae"});
  // With x = 1, 3, 5 and 7, the penalties are (9 w + 8 w^2) / 4. The error is zero.
  const Logs logs =
      model.train_on_batch({column({1, 3, 5, 7}), ints({1, 2, 2, 0})}, column({2, 12, 20, 7}));
  EXPECT_NEAR(logs.at("loss"), 12.5, 1e-5);
  EXPECT_NEAR(snapshot(doubling)[0], 2 - 0.125 * (9 + 16 * 2) / 4, 1e-5);
  // The means of the two turns are 3 and 8.
  EXPECT_NEAR(snapshot(normalize)[2], 0.25 * 3 + 0.5 * 8, 1e-5);
}

TEST(Loops, ALossInABranchCountsOnlyInTheTurnsThatTakeIt) {
  const Tensor x = Input({1});
  const Dense penalized(1, {.use_bias = false, .activity_regularizer = regularizers::L1(1)});
  const auto turn = [&](Tensor i, Tensor v) {
    // Two branches read it, so it runs in every turn.
    const Tensor y = penalized(v);
    const auto use = [&] { return v + y * 0; };
    return ops::switch_case(i, {use, [&] { return v * 2; }, use}) + 1;
  };
  const Model model(x, ops::fori_loop(0, 3, turn, {x})[0]);
  penalized.set_weights({column({3})});
  model.compile({.loss = "mae"});
  // The turns get 1, 2 and 5.
  EXPECT_NEAR(model.test_on_batch(column({1}), column({6})).at("loss"), 3 * (1 + 5), 1e-5);
  EXPECT_TRUE(
      near(model.gradients(column({1}), column({6})).at(penalized.weights()[0]), column({6})));
}

TEST(Loops, ABodyThatNeverRanKeepsItsWeightsAndOwesNoPenalty) {
  const Sequential block({Dense(1, {.kernel_regularizer = "l2"}), BatchNormalization()});
  const Model model = repeated(block);
  model.compile({.optimizer = "adamw", .loss = "mse"});
  const Array x = column({1, 2, 4});
  model.train_on_batch({x, ints({2, 1, 3})}, x);
  const std::vector<double> before = snapshot(block);
  EXPECT_EQ(model.train_on_batch({x, ints({0, 0, 0})}, x).at("loss"), 0);
  EXPECT_EQ(snapshot(block), before);
}

TEST(Loops, ASparseTableInTheBodyListsOnlyTheRowsOfTurnsTaken) {
  const Embedding table(50, 1, {.embeddings_initializer = "ones", .sparse = true});
  const Tensor id = row_index("id"), turns = row_index("turns");
  const auto turn = [&](Tensor i, Tensor sum) { return sum + table(id + i) + table(id); };
  const Model model({id, turns},
                    ops::fori_loop(0, turns, turn, {ops::ones({ops::shape(id)[0], 1})})[0]);
  model.compile({.loss = losses::MeanAbsoluteError({"sum"})});
  const Gradients gradients =
      model.gradients({ints({10, 20, 11, 40}), ints({3, 0, 1, 1})}, column({0, 0, 0, 0}));
  const Variable weight = table.weights()[0];
  EXPECT_EQ(values_of(gradients.row_ids(weight).value_or(Array())),
            (std::vector<double>{10, 11, 12, 40}));
  EXPECT_TRUE(near(gradients.at(weight), column({4, 3, 1, 2})));
}

TEST(Loops, ATurnPaysOnlyForTheEntriesThatItTakes) {
  const Tensor x = Input({6, 2});
  const Tensor turns = row_index();
  const Variable table(noise({6, 2}, 2));
  const auto turn = [&](Tensor i, Tensor h) {
    const Tensor picks = ops::cast(ops::expand_dims(h, 1) > 0, int32) + ops::floor_divide(i, 2);
    const Tensor taken =
        ops::take(x, i, 1) * ops::take(table, i, 0) + ops::sum(ops::take(table, i % 2, 1));
    const auto more = [&](Tensor j, Tensor sum) {
      return sum * ops::take(table, j + ops::floor_divide(i, 2), 0);
    };
    return ops::sin(ops::fori_loop(0, 2, more, {h + taken})[0] +
                    ops::squeeze(ops::take_along_axis(x, picks, 1), 1));
  };
  const Feed feed{noise({4, 6, 2}), ints({2, 6, 0, 4})};
  for (const ops::Extent& end : {ops::Extent(turns), ops::Extent(6)}) {
    const Tensor y = ops::fori_loop(0, end, turn, {ops::max(x, 1)})[0];
    const Tensors gradients = ops::gradients(y, {x, table});
    const auto run = [&] {
      const Tensor for_table = ops::zeros_like(x) + gradients[1];
      return Model({x, turns}, {gradients[0], for_table}).predict(feed);
    };
    Outputs want;
    on_reference_path([&] { want = run(); });
    const Profile profile;
    const Outputs got = run();
    for (const int i : {0, 1}) EXPECT_TRUE(near_gradient(got[i], want[i]));
    for (const Profile::Entry& entry : profile.entries())
      EXPECT_FALSE(entry.op == "take_along_axis_gradient" || entry.op == "take_gradient");
  }
}

TEST(Loops, ASliceHasItsPartOfAMask) {
  const Tensor x = Input({2, 3, 1});
  const Tensor lengths = row_index();
  const auto mean = [](Tensor slice) { return GlobalAveragePooling1D()(slice); };
  const auto means = [&](const ops::ScanOptions& options) {
    return ops::scan(mean, {}, {Masking()(x)}, options).stacked[0];
  };
  const Model model({x, lengths}, {means({.axis = 1}),
                                   means({.axis = 1, .reverse = true, .row_lengths = lengths})});
  const Outputs got = model.predict({floats({1, 3, 0, 0, 0, 5}, {1, 2, 3, 1}), ints({2})});
  for (const int i : {0, 1}) EXPECT_TRUE(near(got[i], floats({2, 5}, {1, 2, 1})));
}

TEST(Loops, RecurrentLayersTrainOnEachMaskedSentenceOfADocument) {
  const Tensor ids = Input({.shape = {2, 3}, .dtype = int32});
  for (const Layer& inner : std::vector<Layer>{SimpleRNN(2), RNN(Dense(2))}) {
    const Embedding table(4, 2, {.mask_zero = true});
    const Model model(ids, ops::tanh(TimeDistributed(inner)(table(ids))));
    model.compile({.loss = "mse"});
    const Gradients gradients =
        model.gradients(ints({1, 2, 0, 3, 0, 0}, {1, 2, 3}), noise({1, 2, 2}));
    EXPECT_EQ(largest_magnitude(gradients.at(table.weights()[0]).rows(0, 1)), 0);
    EXPECT_GT(largest_magnitude(gradients.at(table.weights()[0]).rows(3, 4)), 0);
  }
}

TEST(Loops, EachTurnHasDrawsOfItsOwnWhichItsGradientRepeats) {
  const Tensor x = Input({64});
  const auto step = [&](Tensor) { return Tensors{x, ops::dropout(x, 0.5)}; };
  const Tensor dropped = ops::scan(step, {x}, {}, {.axis = 1, .length = 20}).stacked[0];
  const Model model(x, {dropped, ops::sum(dropped, 1), ops::gradients(dropped, {x})[0]});
  const Outputs got = model.predict(floats(std::vector<float>(64, 1), {1, 64}));
  const std::vector<double> all = values_of(got[0]);
  std::set<std::vector<double>> distinct;
  for (auto turn = all.begin(); turn != all.end(); turn += 64) distinct.emplace(turn, turn + 64);
  EXPECT_EQ(distinct.size(), 20);
  EXPECT_TRUE(near(got[2], got[1]));
}

TEST(Loops, AVariableKeepsItsMask) {
  const Tensor x = Input({3, 1});
  const auto turn = [](Tensor, Tensor v) {
    return v + ops::expand_dims(GlobalAveragePooling1D()(v), 1);
  };
  const Tensors end = ops::fori_loop(0, 2, turn, {Masking()(x)});
  EXPECT_TRUE(
      near(Model(x, GlobalAveragePooling1D()(end[0])).predict(floats({1, 0, 3}, {1, 3, 1}))[0],
           column({8})));
}

TEST(Loops, AnErrorInATurnNamesTheCallersRowAndTheNextRunWorks) {
  const Tensor key = row_index("key");
  const Tensor turns = row_index("turns");
  const auto turn = [&](Tensor i, Tensor sum) {
    return ops::switch_case(key * i, {[&] { return sum + 1; }, [&] { return sum + 10; }});
  };
  const Model model({key, turns}, ops::fori_loop(0, turns, turn, {key})[0]);
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({ints({5, 1, 2}), ints({1, 2, 2})});
      },
      {"index 2 in row 2"}));
  EXPECT_TRUE(near(model.predict({ints({5, 1, 2}), ints({1, 2, 0})})[0], ints({6, 12, 2})));
}

TEST(Loops, ThreadsThatShareTheRowsGiveWhatOneDoes) {
  const Tensor x = Input({None, 64});
  const auto step = [](Tensor h, Tensor slice) {
    const Tensor next = Dense(64, "tanh")(h + slice);
    return Tensors{next, next};
  };
  const Tensor first = ops::zeros({ops::shape(x)[0], 64});
  const Model model(x, ops::scan(step, {first}, {x}, {.axis = 1}).stacked[0]);
  model.compile({.loss = "mse"});
  const Array data = noise({33, 9, 64});
  const int usual = num_threads();
  std::vector<Array> gradients;
  for (const int threads : {3, 1}) {
    set_num_threads(threads);
    const Profile profile;
    gradients.push_back(model.gradients(data, data).at(model.weights()[0]));
    EXPECT_EQ(std::ranges::count(profile.entries(), "row_groups", &Profile::Entry::op),
              threads / 3);
    EXPECT_EQ(model.predict(data.rows(0, 0))[0].shape(), (Shape{0, 9, 64}));
  }
  set_num_threads(usual);
  EXPECT_TRUE(near_gradient(gradients[0], gradients[1]));
}

TEST(Loops, AScanOfNoStepsGivesItsStart) {
  const Tensor x = Input({None, 2});
  const auto step = [](Tensor sum, Tensor slice) { return Tensors{sum + slice, sum}; };
  const auto [last, sums] = ops::scan(step, {ops::ones({ops::shape(x)[0], 2})}, {x}, {.axis = 1});
  const Outputs got = Model(x, {last[0], sums[0]}).predict(Array::zeros({1, 0, 2}));
  EXPECT_TRUE(near(got[0], floats({1, 1}, {1, 2})));
  EXPECT_EQ(got[1].shape(), (Shape{1, 0, 2}));
}

Model nested_loops() {
  const Dense inner(2, {.activation = "tanh", .name = "inner"});
  return repeated(
      [&](Tensor v) {
        const auto step = [&](Tensor h, Tensor slice) {
          const Tensor mixed = inner(h + ops::expand_dims(slice, 1));
          return Tensors{mixed, ops::sum(mixed, 1)};
        };
        return Lambda([&](Tensor t) {
          return ops::scan(step, {t}, {t}, {.axis = 1, .reverse = true}).stacked[0];
        })(v);
      },
      2);
}

TEST(Loops, AreSavedAsDataAndTrainOnAlike) {
  const Model model = nested_loops();
  model.compile({.optimizer = "adam", .loss = "mse"});
  const Feed feed{noise({3, 2}), ints({3, 0, 1})};
  model.train_on_batch(feed, noise({3, 2}, 2));
  const TemporaryFolder folder;
  model.save(folder / "loops.keras");
  const Model loaded = load_model(folder / "loops.keras");
  for (const Model& each : {model, loaded}) each.train_on_batch(feed, noise({3, 2}, 2));
  EXPECT_EQ(snapshot(loaded), snapshot(model));
  EXPECT_TRUE(near(loaded.predict(feed)[0], model.predict(feed)[0], 0));
}

TEST(Loops, ShowInSummariesAndPlots) {
  const Model model = nested_loops();
  std::ostringstream summary;
  model.summary(summary);
  for (const char* words : {"depth (loop for each row)", "each turn", "inner (Dense)"})
    EXPECT_NE(summary.str().find(words), std::string::npos) << words << '\n' << summary.str();
  const std::string plot = model_to_dot(model);
  for (const char* words : {"a loop for each row", "a loop for the batch", "inner (Dense)"})
    EXPECT_NE(plot.find(words), std::string::npos) << words;
}

}  // namespace
}  // namespace switchyard::tests
