#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using namespace optimizers;
using detail::Config;

constexpr int table_rows = 7;
constexpr int width = 5;

Array embeddings_of(const Model& model) { return model.get_layer("table").weights()[0].value(); }

Model looking_up(const Optimizer& optimizer, EmbeddingOptions options = {.sparse = true}) {
  options.name = "table";
  const Embedding table(table_rows, width, options);
  const Tensor id = row_index();
  const Model model(id, table(id));
  table.weights()[0].assign(noise({table_rows, width}));
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

// The same, with a branch and a weight for each row.
Model branching(const Optimizer& optimizer, const EmbeddingOptions& options) {
  std::vector<Layer> rows;
  for (int i = 0; i < table_rows; ++i) rows.push_back(Embedding(1, width, options));
  const Tensor id = row_index();
  const Model model(id, SwitchCase(rows)(id, id * 0));
  for (int i = 0; i < table_rows; ++i)
    rows[i].weights()[0].assign(noise({table_rows, width}).rows(i, i + 1));
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

// Batches of three, in which row 6 never occurs.
const Array& uneven_ids() {
  static const Array ids = ints({0, 1, 1, 2, 0, 0, 3, 3, 3, 0, 4, 1, 5, 2, 0, 0, 0, 3, 1, 4, 4});
  return ids;
}

void fit_in_order(const Model& model, int epochs = 2) {
  logged([&] {
    model.fit(uneven_ids(), noise({uneven_ids().size(), width}, 2),
              {.batch_size = 3, .epochs = epochs, .verbose = 0, .shuffle = false});
  });
}

std::vector<Optimizer> all_kinds_of_optimizer() {
  return {SGD({.learning_rate = 0.1, .weight_decay = 0.1}),
          SGD({.learning_rate = 0.1, .momentum = 0.9, .nesterov = true, .clipvalue = 0.1}),
          RMSprop({.learning_rate = 0.1, .momentum = 0.5, .centered = true}),
          Adagrad({.learning_rate = 0.1, .global_clipnorm = 0.2}),
          Adam({.learning_rate = schedules::ExponentialDecay({0.1, 4, 0.5}), .amsgrad = true}),
          AdamW({.learning_rate = 0.1, .weight_decay = 0.1, .gradient_accumulation_steps = 3}),
          SGD({.learning_rate = 1, .global_clipnorm = 0.1, .gradient_accumulation_steps = 2}),
          Adadelta({.learning_rate = 1, .epsilon = 0.01}),
          Adamax({.learning_rate = 0.1}),
          Nadam({.learning_rate = 0.1}),
          Lamb({.learning_rate = 0.1, .weight_decay = 0.1}),
          Lion({.learning_rate = 0.1}),
          Ftrl({.learning_rate = 0.5, .l1_regularization_strength = 0.01}),
          SGD({.learning_rate = 1, .use_ema = true, .gradient_accumulation_steps = 2}),
          Adam({.learning_rate = 0.1, .use_ema = true, .ema_momentum = 0.6}),
          Adam({.learning_rate = 0.1,
                .use_ema = true,
                .ema_momentum = 0.6,
                .ema_overwrite_frequency = 3})};
}

void check_rows_against_branches(EmbeddingOptions options) {
  const std::vector<Optimizer> first = all_kinds_of_optimizer();
  const std::vector<Optimizer> second = all_kinds_of_optimizer();
  for (std::size_t i = 0; i < first.size(); ++i) {
    SCOPED_TRACE("optimizer " + std::to_string(i));
    options.sparse = false;
    const Model branches = branching(first[i], options);
    options.sparse = true;
    const Model table = looking_up(second[i], options);
    const Array before = embeddings_of(table);
    fit_in_order(branches);
    fit_in_order(table);
    EXPECT_TRUE(near(embeddings_of(table), Array::from(snapshot(branches), {table_rows, width})));
    EXPECT_EQ(values_of(embeddings_of(table).rows(6, 7)), values_of(before.rows(6, 7)));
    const auto loss = [](const Model& model) {
      return model.test_on_batch(ints({4, 1, 4}), noise({3, width})).at("loss");
    };
    EXPECT_NEAR(loss(table), loss(branches), 1e-5);
  }
}

TEST(SparseTables, ARowLearnsAsABranchDoes) {
  check_rows_against_branches({});
  on_reference_path([] { check_rows_against_branches({}); });
}

TEST(SparseTables, ARowIsPenalizedAndConstrainedAsABranchIs) {
  check_rows_against_branches({.embeddings_regularizer = regularizers::L1L2(0.01, 0.1)});
  check_rows_against_branches({.embeddings_constraint = "non_neg"});
  check_rows_against_branches({.embeddings_constraint = constraints::UnitNorm({.axis = {1}})});
}

TEST(SparseTables, RefuseAConstraintThatMixesRows) {
  EXPECT_TRUE(
      refuses([] { looking_up("sgd", {.embeddings_constraint = "max_norm", .sparse = true}); },
              {"table/embeddings", ".axis = {1}"}));
}

TEST(SparseTables, ClipTheNormOfAllRowsAfterSummingRepeats) {
  const auto trained = [](bool sparse) {
    const Model model = looking_up(SGD({.learning_rate = 1, .clipnorm = 0.1}), {.sparse = sparse});
    fit_in_order(model);
    return embeddings_of(model);
  };
  EXPECT_TRUE(near(trained(true), trained(false)));
}

TEST(SparseTables, EqualDenseOnesIfEveryRowIsLookedUpWhateverTheThreads) {
  constexpr int rows = 1501;
  std::vector<int> all(2 * rows);
  for (int i = 0; i < 2 * rows; ++i) all[i] = i * 7 % rows;
  const auto trained = [&](bool sparse) {
    const Embedding table(rows, 23, {.sparse = sparse});
    const Sequential model({row_index(), table});
    table.weights()[0].assign(noise({rows, 23}));
    model.compile({.optimizer = AdamW({.learning_rate = 0.1}), .loss = "mse"});
    for (int step = 0; step < 3; ++step) model.train_on_batch(ints(all), noise({2 * rows, 23}, 2));
    return table.weights()[0].value();
  };
  set_num_threads(2);
  EXPECT_TRUE(near(trained(true), trained(false)));
  set_num_threads(0);
}

Array whole_gradient(const Gradients& gradients, const Variable& table) {
  const std::optional<Array> ids = gradients.row_ids(table);
  if (!ids) return gradients.at(table);
  Array whole = Array::zeros(table.shape());
  const float* row = gradients.at(table).values<float>().data();
  for (const std::int64_t id : ids->values<std::int64_t>())
    std::copy_n(std::exchange(row, row + width), width, &whole.mutable_values<float>()[id * width]);
  return whole;
}

struct Use {
  const char* name;
  // From (3, 2) ids, a route for each row and one for the batch.
  std::function<Tensor(const Layer& table, const Tensor& ids, const Tensor& row, const Tensor& all)>
      build;
  std::vector<double> rows;  // That get a gradient. Empty if it is whole.
};

Tensor tied(const Layer& table, const Tensor& ids) {
  return ops::matmul(table(ids), ops::transpose(table.weights()[0]));
}

// The ids are {{1, 0}, {4, 4}, {1, 2}}, the rows' routes {0, 1, 0}, and the batch's 1.
std::vector<Use> uses() {
  using In = const Tensor&;
  return {
      {"twice", [](auto& t, In ids, In, In) { return t(ids) * t(ids + 1); }, {0, 1, 2, 3, 4, 5}},
      {"taken from the end",
       [](auto& t, In ids, In, In) { return t(ids) * ops::take(t.weights()[0], -1, 0); },
       {0, 1, 2, 4, 6}},
      {"masked", [](auto& t, In ids, In, In) { return LSTM(3)(t(ids)); }, {0, 1, 2, 4}},
      {"for the batch",
       [](auto& t, In ids, In, In all) {
         return ops::switch_case(all, {[&] { return t(ids); }, [&] { return t(ids + 2); }});
       },
       {2, 3, 4, 6}},
      {"for each row",
       [](auto& t, In ids, In row, In) {
         return ops::switch_case(row, {[&] { return t(ids); }, [&] { return t(ids + 2); }});
       },
       {0, 1, 2, 6}},
      {"nested and outside",
       [](auto& t, In ids, In row, In all) {
         const auto inner = [&] {
           return ops::switch_case(row, {[&] { return t(ids * 0); }, [&] { return t(ids + 1); }});
         };
         return t(ids * 0 + 3) * ops::switch_case(all, {[&] { return t(ids); }, inner});
       },
       {0, 3, 5}},
      {"tied", [](auto& t, In ids, In, In) { return tied(t, ids); }, {}},
      {"tied for some rows",
       [](auto& t, In ids, In row, In) {
         return ops::switch_case(
             row, {[&] { return ops::sum(t(ids), 2); }, [&] { return ops::sum(tied(t, ids), 2); }});
       },
       {}},
      {"tied in an idle branch",
       [](auto& t, In ids, In, In all) {
         return ops::switch_case(
             all, {[&] { return ops::sum(tied(t, ids), 2); }, [&] { return ops::sum(t(ids), 2); }});
       },
       {0, 1, 2, 4}},
      {"under a gradient",
       [](auto& t, In ids, In, In) {
         const Tensor vectors = t(ids);
         return vectors *
                ops::sum(ops::gradients(ops::sum(ops::sin(vectors)), {t.weights()[0]})[0]);
       },
       {0, 1, 2, 4}}};
}

void check_use(const Use& use) {
  SCOPED_TRACE(use.name);
  const Feed x{ints({1, 0, 4, 4, 1, 2}, {3, 2}), ints({0, 1, 0}), ints({1})};
  const auto gradient = [&](bool sparse) {
    set_random_seed(1);
    const Embedding table(table_rows, width, {.mask_zero = true, .sparse = sparse});
    const Tensor ids = Input({.shape = {2}, .dtype = int32});
    const Tensor row = row_index("row"), all = batch_index("all");
    (void)table(ids);
    table.weights()[0].assign(noise({table_rows, width}));
    const Model model({ids, row, all}, use.build(table, ids, row, all));
    model.compile({.loss = "mse"});
    const Gradients gradients = model.gradients(x, noise(model.predict(x).shape(), 2));
    const std::optional<Array> rows = gradients.row_ids(table.weights()[0]);
    EXPECT_EQ(rows ? values_of(*rows) : std::vector<double>(),
              sparse ? use.rows : std::vector<double>());
    return whole_gradient(gradients, table.weights()[0]);
  };
  EXPECT_TRUE(near_gradient(gradient(true), gradient(false)));
}

TEST(SparseTables, GradientsHoldTheRowsLookedUpUnlessTheTableIsReadWhole) {
  for (const Use& use : uses()) {
    check_use(use);
    on_reference_path([&] { check_use(use); });
  }
}

TEST(SparseTables, AStepThatReadsAllCountsForEveryRow) {
  const Embedding table(2, 1, {.embeddings_initializer = "ones", .sparse = true});
  const Tensor id = row_index("id"), whole = batch_index("whole");
  const Tensor row = table(id);
  const Model model(
      {id, whole},
      ops::switch_case(
          whole, {[&] { return row; }, [&] { return row * 0 + ops::mean(table.weights()[0]); }}));
  // The gradient of each weight is 1 for a row alone and 1/2 for the mean, so with beta_1 = 0 a
  // step is 0.1 g / sqrt(v / (1 - 0.5^t)).
  model.compile({.optimizer = Adam({.learning_rate = 0.1, .beta_1 = 0, .beta_2 = 0.5}),
                 .loss = [](const Tensor&, const Tensor& y) { return ops::sum(y, 1); }});
  for (const auto& [index, is_whole] : {std::pair(0, 0), {0, 1}, {1, 0}})
    model.train_on_batch({ints({index}), ints({is_whole})}, column({0}));
  const auto first = static_cast<float>(1 - 0.1 - 0.05 / std::sqrt(0.375 / 0.75));
  const auto second = static_cast<float>(1 - 0.1 - 0.1 / std::sqrt(0.5625 / 0.75));
  EXPECT_TRUE(near(table.weights()[0].value(), column({first, second})));
}

TEST(SparseTables, ALoopOfYourOwnTakesTheSameSteps) {
  const EmbeddingOptions options{.embeddings_regularizer = "l2", .sparse = true};
  const Model own = looking_up("adam", options), usual = looking_up("adam", options);
  for (int first = 0; first < 12; first += 3) {
    const Array ids = uneven_ids().rows(first, first + 3), y = noise({3, width}, 2);
    Gradients gradients = own.gradients(ids, y);
    gradients.set(own.weights()[0], gradients.at(own.weights()[0]).copy());
    own.optimizer().apply(gradients);
    usual.train_on_batch(ids, y);
  }
  EXPECT_EQ(snapshot(own), snapshot(usual));
}

TEST(SparseTables, RowsOfYourOwnAreSummedAndChecked) {
  const Embedding layer(3, 1, {.embeddings_initializer = "zeros", .sparse = true});
  (void)layer(row_index());
  const Variable table = layer.weights()[0];
  const Optimizer optimizer = SGD({.learning_rate = 1});
  Gradients gradients;
  const auto applied = [&] {
    optimizer.apply(gradients);
    return snapshot(layer);
  };
  gradients.set_rows(table, ints({2, 0, 2}), column({1, 2, 4}));
  EXPECT_EQ(values_of(gradients.row_ids(table).value()), (std::vector<double>{0, 2}));
  EXPECT_EQ(applied(), (std::vector<double>{-2, 0, -5}));
  gradients.set_rows(table, Array::zeros({0}, int32), Array::zeros({0, 1}));
  EXPECT_EQ(applied(), (std::vector<double>{-2, 0, -5}));
  gradients.set(table, column({1, 1, 1}));
  EXPECT_FALSE(gradients.row_ids(table));
  EXPECT_EQ(applied(), (std::vector<double>{-3, -1, -6}));

  const auto refused = [&](const Variable& weight, const Array& ids, const char* words) {
    return refuses([&] { gradients.set_rows(weight, ids, column({1})); }, {words});
  };
  EXPECT_TRUE(refused(table, ints({3}), "id 3 is outside [0, 3)"));
  EXPECT_TRUE(refused(table, ints({-1}), "id -1"));
  EXPECT_TRUE(refused(table, floats({1}), "integers"));
  EXPECT_TRUE(refused(table, ints({0, 1}), "shape (2, 1)"));
  EXPECT_TRUE(refused(Variable(column({1, 2})), ints({0}), "not a sparse table"));
  EXPECT_TRUE(refuses([&] { gradients.set(table, column({1})); }, {"set_rows"}));
}

TEST(SparseTables, ARowThatIsNotFiniteChangesNothing) {
  const auto optimizer = [] { return Adam({.gradient_accumulation_steps = 2}); };
  const Model model = looking_up(optimizer()), spared = looking_up(optimizer());
  Array rows = noise({2, width});
  rows.mutable_values<float>().back() = NAN;
  Gradients gradients;
  gradients.set_rows(model.weights()[0], ints({0, 6}), rows);
  EXPECT_TRUE(refuses([&] { model.optimizer().apply(gradients); }, {"table", "not finite"}));
  fit_in_order(model);
  fit_in_order(spared);
  EXPECT_EQ(snapshot(model), snapshot(spared));
}

TEST(SparseTables, OverflowIsJudgedByEachRowsOwnSum) {
  const Model model = looking_up(SGD({.gradient_accumulation_steps = 4}));
  const auto apply = [&](int id) {
    Gradients gradients;
    gradients.set_rows(model.weights()[0], ints({id}), floats({0, 3e38F, 0, 0, 0}, {1, width}));
    model.optimizer().apply(gradients);
  };
  apply(0);
  apply(3);
  EXPECT_TRUE(refuses([&] { apply(3); }, {"not finite"}));
}

TEST(SparseTables, ResumeWithTheSameBits) {
  // Seven steps, so sums are pending when it is saved.
  for (const Optimizer& optimizer : all_kinds_of_optimizer()) {
    const Model model = looking_up(optimizer);
    const Model untrained = reloaded(model);
    fit_in_order(model, 1);
    fit_in_order(untrained, 1);
    const Model resumed = reloaded(model);
    for (const Model& each : {model, untrained, resumed}) fit_in_order(each, 1);
    EXPECT_EQ(snapshot(resumed), snapshot(model));
    EXPECT_EQ(snapshot(untrained), snapshot(model));
  }
}

TEST(SparseTables, AreSavedOutOfKerassSight) {
  const std::string bytes = saved_bytes(looking_up("adam"));
  EXPECT_EQ(member_of(bytes, "config.json").find("\"sparse\":"), std::string::npos);
  const Model loaded = from_bytes(bytes);
  EXPECT_TRUE(loaded.gradients(ints({1}), noise({1, width})).row_ids(loaded.weights()[0]));

  const auto marking = [](const Model& model, int weight) {
    const auto mark = [&](Config& extra) { extra["sparse"] = Config::List(1, weight); };
    return [file = edited(saved_bytes(model), mark, "switchyard.json")] { from_bytes(file); };
  };
  const Sequential dense({Input({2}), Dense(2)});
  EXPECT_TRUE(refuses(marking(dense, 1), {"bias", "cannot be a sparse table"}));
  EXPECT_TRUE(refuses(marking(dense, 2), {"no weight 2"}));
}

}  // namespace
}  // namespace switchyard::tests
