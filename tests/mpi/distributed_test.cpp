// Run under mpirun. Each test trains once alone, on the whole batches, and once with the others.

#include <mpi.h>

#include <locale>
#include <switchyard/callbacks.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/mpi.hpp>
#include <switchyard/saving.hpp>
#include <thread>

#include "distributed/cluster.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

const MpiSession* session = nullptr;

class Distributed : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    static const MpiSession mpi;
    session = &mpi;
  }
  void SetUp() override { set_num_threads(1); }

  static History alone(const std::function<History()>& fit) {
    detail::Cluster* cluster = detail::Cluster::current.exchange(nullptr);
    History history = fit();
    detail::Cluster::current = cluster;
    return history;
  }
};

// `seed` differs between ranks where a test shows that rank 0's weights win.
Model routed(int seed, const Loss& loss = "mse") {
  set_random_seed(seed);
  const Tensor x = Input({3});
  const Tensor index = row_index();
  std::vector<Layer> heads;
  for (const char* name : {"a", "b", "c", "idle"}) {
    heads.push_back(
        Dense(2, {.kernel_regularizer = "l2", .activity_regularizer = "l2", .name = name}));
  }
  const Model model({x, index}, SwitchCase(heads, {.name = "heads"})(index, Dense(4, "tanh")(x)));
  model.compile({.optimizer = optimizers::AdamW({.learning_rate = 0.01, .global_clipnorm = 1}),
                 .loss = loss,
                 .metrics = {"rmse"}});
  return model;
}

testing::AssertionResult close(const std::vector<double>& a, const std::vector<double>& b) {
  return near(Array::from(a, {a.size()}), Array::from(b, {b.size()}));
}

// Batches of 5, 5 and 1, so shares are uneven or empty. In order, each rank meets other branches.
struct Rows {
  Array x = noise({11, 3});
  Array route = ints({0, 0, 1, 1, 2, 0, 0, 1, 1, 1, 2});
  Array y = noise({11, 2}, 2);
};

TEST_F(Distributed, MatchesOneProcessOnTheJoinedBatch) {
  const Rows rows;
  for (const char* reduction : {"sum_over_batch_size", "sum", "mean_with_sample_weight"}) {
    const Array weights = floats({1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2});
    std::array<RouteCounts, 2> routes;
    const auto fit = [&](const Model& model, RouteCounts& counts) {
      History history;
      logged([&] {
        history = model.fit({rows.x, rows.route}, rows.y,
                            {.batch_size = 5,
                             .epochs = 3,
                             .verbose = 0,
                             .validation_data = {{rows.x, rows.route}, rows.y},
                             .shuffle = reduction[0] == 'm',
                             .sample_weight = weights,
                             .routes = &counts});
      });
      return history;
    };
    const Model single = routed(1, losses::MeanSquaredError({reduction}));
    const std::vector<double> idle = snapshot(single.get_layer("idle"));
    const History want = alone([&] { return fit(single, routes[0]); });
    const Model shared = routed(1 + session->rank(), losses::MeanSquaredError({reduction}));
    const History got = fit(shared, routes[1]);

    EXPECT_TRUE(close(snapshot(shared), snapshot(single))) << reduction;
    EXPECT_EQ(snapshot(shared.get_layer("idle")), idle);
    for (const auto& [name, values] : want) EXPECT_TRUE(close(got.at(name), values)) << name;
    for (int k = 0; k < 4; ++k)
      EXPECT_EQ(routes[1].at("heads")[k].rows, routes[0].at("heads")[k].rows);
  }
}

TEST_F(Distributed, RanksMayTakeDifferentNumbersOfTurns) {
  const Rows rows;
  std::array<RouteCounts, 2> routes;
  const auto fit = [&](RouteCounts& counts, std::vector<double>& weights) {
    set_random_seed(1);
    const Tensor x = Input({3});
    const Tensor turns = row_index();
    const Dense block(3, {.activation = "tanh", .activity_regularizer = "l2"});
    const Tensors end =
        ops::fori_loop(0, 5 * turns, [&](Tensor, Tensor h) { return block(h); }, {x});
    const Model model({x, turns}, Dense(2)(end[0]));
    model.compile({.optimizer = "adam", .loss = "mse"});
    const History history = model.fit(
        {rows.x, rows.route}, rows.y,
        {.batch_size = 5, .epochs = 2, .verbose = 0, .shuffle = false, .routes = &counts});
    weights = snapshot(model);
    return history;
  };
  std::vector<double> want, got;
  alone([&] { return fit(routes[0], want); });
  fit(routes[1], got);
  EXPECT_TRUE(close(got, want));
  ASSERT_EQ(routes[1].at("fori_loop").size(), 3);
  for (int k = 0; k < 3; ++k) {
    EXPECT_EQ(routes[1].at("fori_loop")[k].branch, std::to_string(5 * k));
    EXPECT_EQ(routes[1].at("fori_loop")[k].rows, routes[0].at("fori_loop")[k].rows);
  }
}

TEST_F(Distributed, ASourceGivesEachRankItsOwnData) {
  const Rows rows;
  const auto part = [&](int begin, int end) {
    return Batch{{rows.x.rows(begin, end), rows.route.rows(begin, end)}, rows.y.rows(begin, end)};
  };
  const auto fit = [](const Model& model, const std::vector<Batch>& batches) {
    History history;
    const BatchSource source = [&](int, std::int64_t i) {
      return i < std::ssize(batches) ? std::optional(batches[i]) : std::nullopt;
    };
    logged([&] { history = model.fit(source, {.epochs = 2, .verbose = 0}); });
    return history;
  };
  const Model single = routed(1);
  const History want = alone([&] { return fit(single, {part(0, 5), part(5, 11)}); });
  // With three ranks, rank 0 never has a batch.
  const int from_last = session->size() - 1 - session->rank();
  const Model shared = routed(1);
  const History got = fit(shared, from_last == 0   ? std::vector{part(0, 2), part(5, 11)}
                                  : from_last == 1 ? std::vector{part(2, 5)}
                                                   : std::vector<Batch>());
  EXPECT_TRUE(close(snapshot(shared), snapshot(single)));
  EXPECT_TRUE(close(got.at("loss"), want.at("loss")));
}

TEST_F(Distributed, MovingStatisticsAreAveragedByRows) {
  const Sequential model({Input({1}), BatchNormalization({.momentum = 0})});
  model.compile({.loss = "mse"});
  model.fit(floats({1, 2, 3, 4, 5, 6, 14}), Array::zeros({7}), {.verbose = 0});
  EXPECT_NEAR(snapshot(model)[2], 5, 1e-5);
}

TEST_F(Distributed, AllStopWhenOneAsks) {
  class StopOnLastRank : public Callback {
    void on_train_batch_end(const Model& model, std::int64_t batch, const Logs& /*logs*/) override {
      if (batch == 1 && session->rank() == session->size() - 1) model.stop_training();
    }
  };
  const Rows rows;
  const Model model = routed(1);
  model.fit({rows.x, rows.route}, rows.y,
            {.batch_size = 3,
             .epochs = 5,
             .verbose = 0,
             .callbacks = {std::make_shared<StopOnLastRank>()}});
  EXPECT_EQ(model.optimizer().iterations(), 2);
}

TEST_F(Distributed, RankZeroAloneSavesAndAnyCountResumes) {
  const Rows rows;
  const auto fit = [&](const Model& model, int epochs) {
    History history;
    logged([&] {
      history = model.fit({rows.x, rows.route}, rows.y,
                          {.batch_size = 5, .epochs = epochs, .verbose = 0, .resume = true});
    });
    return history;
  };
  const Model unbroken = routed(1);
  alone([&] { return fit(unbroken, 4); });

  const TemporaryFolder folder;
  const Model first = routed(1);
  alone([&] { return fit(first, 2); });
  first.save(folder / "checkpoint.keras");
  EXPECT_EQ(std::filesystem::exists(folder / "checkpoint.keras"), session->rank() == 0);
  const Model resumed = session->rank() == 0 ? load_model(folder / "checkpoint.keras") : routed(9);
  fit(resumed, 4);
  EXPECT_TRUE(close(snapshot(resumed), snapshot(unbroken)));
}

TEST_F(Distributed, EveryRankFindsTheCheckpointWhenFitReturns) {
  class SlowChief : public Callback {
    void on_epoch_end(const Model& /*model*/, int /*epoch*/, Logs& /*logs*/) override {
      if (session->rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  };
  const TemporaryFolder folder;
  std::string path = folder / "last.keras";
  path.resize(1024);
  detail::Cluster& cluster = *detail::Cluster::current;
  cluster.broadcast(path.data(), std::ssize(path), 0);
  path.resize(path.find('\0'));
  const Rows rows;
  const Model model = routed(1);
  logged([&] {
    model.fit({rows.x, rows.route}, rows.y,
              {.callbacks = {std::make_shared<SlowChief>(), callbacks::ModelCheckpoint(path)}});
  });
  EXPECT_NO_THROW(EXPECT_EQ(snapshot(load_model(path)), snapshot(model)));
  cluster.sum(0);  // Rank 0 keeps its folder until all have read.
}

TEST_F(Distributed, SendsOnlyTheBranchesThatWereUsed) {
  const Tensor x = Input({64});
  const Tensor index = batch_index();
  std::vector<Layer> branches;
  for (int i = 0; i < 64; ++i) branches.push_back(Dense(128));
  const Dense trunk(128);
  const Model model({x, index}, SwitchCase(branches)(index, trunk(x)));
  model.compile({.loss = "mse"});
  const std::int64_t before = detail::Cluster::current.load()->bytes_summed;
  logged([&] {
    model.fit({noise({24, 64}), ints({5, 60, 17, 5})}, noise({24, 128}),
              {.batch_size = 6, .verbose = 0});
  });
  const auto needed =
      static_cast<double>((trunk.count_params() + branches[0].count_params()) * 4 * 4);
  EXPECT_NEAR(static_cast<double>(detail::Cluster::current.load()->bytes_summed - before) / needed,
              1.05, 0.05);
}

// Route 1 looks up a second table, and route 2 reads the first one whole.
Model with_tables(int seed) {
  set_random_seed(seed);
  const Tensor id = row_index("id");
  const Tensor route = row_index();
  const Embedding first(9, 3, {.embeddings_regularizer = "l2", .sparse = true});
  const Embedding second(9, 3, {.sparse = true});
  const Tensor row = first(id);
  const Model model(
      {id, route},
      ops::switch_case(route, {[&] { return row; }, [&] { return row + second(id); },
                               [&] { return row + ops::sum(first.weights()[0], 0); }}));
  model.compile(
      {.optimizer = optimizers::AdamW(
           {.learning_rate = 0.01, .global_clipnorm = 1, .gradient_accumulation_steps = 2}),
       .loss = "mse"});
  return model;
}

TEST_F(Distributed, SparseTablesMatchOneProcess) {
  const Feed x{ints({1, 2, 2, 7, 1, 0, 3, 3, 4, 0, 5, 6, 2, 2, 1, 4}),
               ints({1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 2, 0})};
  const Array y = noise({16, 3});
  const auto fit = [&](const Model& model, int rows, int epochs) {
    History history;
    const Feed part{x.entries()[0].values.rows(0, rows), x.entries()[1].values.rows(0, rows)};
    logged([&] {
      history = model.fit(part, y.rows(0, rows),
                          {.batch_size = 5,
                           .epochs = epochs,
                           .verbose = 0,
                           .validation_data = {x, y},
                           .shuffle = false});
    });
    return history;
  };
  const Model single = with_tables(1);
  const Model shared = with_tables(1 + session->rank());
  // Rank 0 then has step counts and pending sums that the others must take over.
  alone([&] { return fit(single, 15, 1); });
  if (session->rank() == 0) alone([&] { return fit(shared, 15, 1); });
  const History want = alone([&] { return fit(single, 16, 2); });
  const History got = fit(shared, 16, 2);
  EXPECT_TRUE(close(snapshot(shared), snapshot(single)));
  for (const auto& [name, values] : want) EXPECT_TRUE(close(got.at(name), values)) << name;
}

TEST_F(Distributed, SendsOnlyTheRowsThatWereLookedUp) {
  constexpr int width = 64;
  const Sequential model({row_index(), Embedding(10'000, width, {.sparse = true})});
  model.compile({.loss = "mse"});
  const std::int64_t before = detail::Cluster::current.load()->bytes_summed;
  model.fit(labels({240}, 10'000), noise({240, width}), {.batch_size = 60, .verbose = 0});
  const double needed = 240.0 / session->size() * width * 4;
  EXPECT_NEAR(static_cast<double>(detail::Cluster::current.load()->bytes_summed - before) / needed,
              1.05, 0.05);
}

TEST_F(Distributed, AFaultOnOneRankChangesNothingOnAny) {
  const Tensor x = Input({1});
  const Tensor h = Dense(1, {.kernel_initializer = "ones", .name = "scale"})(x);
  const Model model(x, {Activation("tanh", {.name = "head"})(ops::where(h > 0, ops::sqrt(h), h)),
                        BatchNormalization()(x)});
  model.compile({.loss = {{"head", "mse"}}});
  const std::vector<double> before = snapshot(model);
  // Only the last rank has the last row. It spoils a gradient, or else a statistic.
  for (const auto& [last, name] : {std::pair(-1.F, "scale/kernel"), {1e30F, "moving_variance"}}) {
    const std::string text = logged([&] {
      model.fit(floats({1, 2, 3, 4, 5, last}), Array::zeros({6}),
                {.epochs = 2,
                 .verbose = 0,
                 .callbacks = {callbacks::TerminateOnNaN()},
                 .shuffle = false});
    });
    EXPECT_EQ(text.find(name) != std::string::npos, session->rank() == 0) << text;
    EXPECT_EQ(snapshot(model), before);
  }
}

TEST_F(Distributed, ValidationDrawsDifferBetweenBatchesAndRanks) {
  const Tensor x = Input({1});
  // With a seed of its own, the op ignores the one that differs between ranks.
  const Model model(x, Dense(1)(x) + ops::random_normal({ops::shape(x)[0], 1}, float32, 1));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0}),
                 .loss = "mse",
                 .metrics = {metrics::MeanMetricWrapper(
                     [](const Tensor&, const Tensor& y) { return y; }, "mean")}});
  const auto variance = [&](int rows, int batch_size) {
    const Array zeros = Array::zeros({rows, 1});
    const History history = model.fit(
        zeros, zeros, {.batch_size = batch_size, .verbose = 0, .validation_data = {zeros, zeros}});
    return history.at("val_loss")[0] - std::pow(history.at("val_mean")[0], 2);
  };
  EXPECT_GT(variance(session->size(), session->size()), 1e-4);  // One row for each rank.
  EXPECT_GT(variance(20, 1), 0.1);                              // All on one rank.
}

TEST_F(Distributed, LogsAndRoutesIgnoreTheLocale) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\1"; }
  };
  const std::locale usual = std::locale::global(
      session->rank() == 0 ? std::locale(std::locale(), new Grouping) : std::locale());
  const auto fit = [](RouteCounts& routes) {
    History history;
    logged([&] {
      history = routed(1).fit({noise({60, 3}), ints(std::vector(60, 1))}, noise({60, 2}),
                              {.verbose = 0, .routes = &routes});
    });
    return history;
  };
  RouteCounts routes;
  const History want = alone([&] { return fit(routes); });
  const History got = fit(routes);
  std::locale::global(usual);
  EXPECT_TRUE(close(got.at("rmse"), want.at("rmse")));
  EXPECT_EQ(routes.at("heads")[1].rows, 60);
}

TEST_F(Distributed, AnErrorOfMpiIsThrown) {
  char byte = 0;
  EXPECT_TRUE(
      refuses([&] { detail::Cluster::current.load()->broadcast(&byte, 1, session->size()); },
              {"MPI_Bcast failed", "root"}));
}

TEST(OneRank, RefusesASecondSession) {
  const MpiSession mpi;
  EXPECT_EQ(mpi.size(), 1);
  EXPECT_TRUE(refuses([] { const MpiSession second; }, {"only one MpiSession"}));
}

// These end MPI, so each runs in a job of its own.
TEST(Finalizing, ASessionMayOutliveTheProgramsOwnMpi) {
  ASSERT_EQ(MPI_Init(nullptr, nullptr), MPI_SUCCESS);
  std::optional<MpiSession> mpi(std::in_place);
  const Rows rows;
  routed(1).fit({rows.x, rows.route}, rows.y, {.verbose = 0});
  // The ranks need not agree on which ends first.
  if (mpi->rank() == 0) mpi.reset();
  EXPECT_EQ(MPI_Finalize(), MPI_SUCCESS);
  if (mpi) {
    EXPECT_TRUE(refuses([] { detail::Cluster::current.load()->sum(1.0); }, {"MPI has ended"}));
  }
  mpi.reset();
  EXPECT_TRUE(refuses([] { const MpiSession again; }, {"MPI has ended"}));
}

TEST(Finalizing, TheProgramMayEndWhatASessionStarted) {
  const MpiSession mpi;
  EXPECT_EQ(MPI_Finalize(), MPI_SUCCESS);
  EXPECT_EQ(mpi.size(), 2);
}

// These end the job, so each runs in one of its own, which must fail with the message.
TEST(Failing, ABadIndexOnOneRank) {
  const MpiSession mpi;
  const Rows rows;
  EXPECT_NO_THROW(routed(1).fit({rows.x, ints({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 77})}, rows.y,
                                {.verbose = 0, .shuffle = false}));
}

TEST(Failing, ARankThatLeaves) {
  const MpiSession mpi;
  const Rows rows;
  if (mpi.rank() == 0) {
    EXPECT_NO_THROW(routed(1).fit({rows.x, rows.route}, rows.y, {.verbose = 0}));
  }
}

}  // namespace
}  // namespace switchyard::tests
