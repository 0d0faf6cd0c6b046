// What an epoch covers, and the callbacks that report on it.
#include <switchyard/callbacks.hpp>

#include "callbacks/event_records.hpp"
#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using callbacks::LambdaCallback;

Model line_model() {
  const Model model = Sequential({Input({1}), Dense(1)});
  model.compile({.optimizer = "adam", .loss = "mse"});
  return model;
}

TEST(StepsPerEpoch, ArraysGoOnUntilEveryRowHasBeenUsed) {
  // The loss of a batch of one row names that row.
  const Tensor x = Input({1});
  const Model model(x, x);
  model.compile({.loss = losses::MeanAbsoluteError({"sum"})});
  const auto epoch_sums = [&](bool shuffle) {
    std::vector<double> sums;
    std::int64_t batches = 0;
    const auto recorder = LambdaCallback(
        {.on_epoch_end =
             [&](int, Logs& logs) {
               sums.push_back(std::round(logs["loss"] * static_cast<double>(batches)));
             },
         .on_train_batch_begin = [&](std::int64_t batch) { batches = batch + 1; }});
    logged([&] {
      model.fit(column({1, 2, 4, 8, 16}), column({0, 0, 0, 0, 0}),
                {.batch_size = 1,
                 .epochs = 6,
                 .callbacks = {recorder},
                 .shuffle = shuffle,
                 .steps_per_epoch = 2});
    });
    return sums;
  };
  EXPECT_EQ(epoch_sums(false), (std::vector<double>{3, 12, 16, 3, 12, 16}));
  const std::vector<double> sums = epoch_sums(true);
  EXPECT_EQ(sums[0] + sums[1] + sums[2], 31);
  EXPECT_EQ(sums[3] + sums[4] + sums[5], 31);
  EXPECT_NE(sums, epoch_sums(false));
  EXPECT_TRUE(refuses([&] { model.fit(column({1}), column({1}), {.steps_per_epoch = 0}); },
                      {"steps_per_epoch"}));
}

TEST(StepsPerEpoch, EndAnEndlessSource) {
  const Model model = line_model();
  std::string asked;
  const BatchSource endless = [&](int epoch, std::int64_t index) -> std::optional<Batch> {
    asked += std::to_string(epoch) + std::to_string(index) + " ";
    return Batch{column({1}), column({2})};
  };
  model.fit(endless, {.epochs = 2, .verbose = 0, .steps_per_epoch = 2});
  EXPECT_EQ(asked, "00 01 10 11 ");
}

TEST(StepsPerEpoch, ResumeFromAnyBatch) {
  const Array x = noise({14, 1}), y = noise({14, 1}, 2);
  const FitOptions options{
      .batch_size = 2, .epochs = 5, .verbose = 0, .resume = true, .steps_per_epoch = 3};
  const Model unbroken = line_model();
  std::vector<Model> checkpoints;
  FitOptions saving = options;
  saving.callbacks = {LambdaCallback({.on_train_batch_end = [&](std::int64_t, const Logs&) {
    checkpoints.push_back(reloaded(unbroken));
  }})};
  unbroken.fit(x, y, saving);
  ASSERT_EQ(checkpoints.size(), 13U);
  for (const Model& resumed : checkpoints) {
    resumed.fit(x, y, options);
    EXPECT_EQ(snapshot(resumed), snapshot(unbroken));
  }
}

TEST(LambdaCallback, CallsEachHookInTurn) {
  std::string calls;
  const auto note = [&](const char* hook, std::int64_t number) {
    calls += hook + std::to_string(number) + " ";
  };
  const auto hooks = LambdaCallback(
      {.on_epoch_begin = [&](int epoch) { note("epoch", epoch); },
       .on_epoch_end = [&](int epoch, Logs& logs) { logs["own"] = epoch; },
       .on_train_begin = [&] { calls += "begin "; },
       .on_train_end = [&] { calls += "end"; },
       .on_train_batch_begin = [&](std::int64_t batch) { note("batch", batch); },
       .on_train_batch_end = [&](std::int64_t batch, const Logs&) { note("done", batch); }});
  const History history = line_model().fit(column({1, 2}), column({1, 2}),
                                           {.batch_size = 1,
                                            .epochs = 4,
                                            .verbose = 0,
                                            .callbacks = {hooks, LambdaCallback({})},
                                            .initial_epoch = 3});
  EXPECT_EQ(calls, "begin epoch3 batch0 done0 batch1 done1 end");
  EXPECT_EQ(history.at("own"), std::vector{3.0});
}

TEST(TensorBoard, RecordsAreTensorFlowsByteForByte) {
  const Logs scalars{{"epoch_loss", 0.1}, {"routes/größe/" + std::string(130, 'x'), 7}};
  EXPECT_EQ(
      detail::version_record(1700000000.5) + detail::scalars_record(1700000001.25, 300, scalars),
      read_text(fixture("training/scalars.tfevents")));
  EXPECT_EQ(detail::scalars_record(0, 1, {{"caf\xE9", 1}}),
            detail::scalars_record(0, 1, {{"caf\uFFFD", 1}}));
}

// Whether the folder's file has that event, at any time.
bool has_event(const std::filesystem::path& folder, std::int64_t step, const Logs& scalars) {
  // Before the step come the length, its checksum and the time. Another checksum ends the record.
  const std::string record = detail::scalars_record(0, step, scalars);
  const std::string file = read_text(std::filesystem::directory_iterator(folder)->path());
  return file.find(record.substr(21, record.size() - 25)) != std::string::npos;
}

TEST(TensorBoard, WritesLogsAndRouteCounts) {
  const TemporaryFolder folder;
  const Tensor x = Input({1}), index = row_index();
  const Model model({x, index}, SwitchCase({Dense(1), Dense(1)}, {.name = "task"})(index, x));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.125}), .loss = "mse"});
  const Batch data{{noise({4, 1}), ints({0, 1, 1, 1})}, noise({4, 1}, 2)};
  const auto fit = [&](const std::filesystem::path& path) {
    return model.fit(data.x, data.y,
                     {.batch_size = 2,
                      .epochs = 2,
                      .verbose = 0,
                      .callbacks = {callbacks::TensorBoard(path, {.update_freq = 4})},
                      .validation_data = data});
  };
  const History history = fit(folder / "logs");
  for (const int epoch : {0, 1}) {
    EXPECT_TRUE(has_event(folder / "logs/train", epoch,
                          {{"epoch_loss", history.at("loss")[epoch]},
                           {"epoch_learning_rate", 0.125},
                           {"routes/task/0", 1},
                           {"routes/task/1", 3}}));
    EXPECT_TRUE(has_event(folder / "logs/validation", epoch,
                          {{"epoch_loss", history.at("val_loss")[epoch]}}));
  }
  EXPECT_TRUE(has_event(folder / "logs/train", 4, {{"batch_loss", history.at("loss")[1]}}));
  EXPECT_FALSE(has_event(folder / "logs/train", 2, {{"batch_loss", history.at("loss")[0]}}));
  write_text(folder / "file", "");
  EXPECT_TRUE(refuses([&] { fit(folder / "file"); }, {"TensorBoard", "cannot make"}));
}

}  // namespace
}  // namespace switchyard::tests
