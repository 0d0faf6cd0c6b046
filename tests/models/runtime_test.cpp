// The C API of the small runtime.
#include <switchyard/layers/categories.hpp>
#include <thread>

#include "models/streams.hpp"
#include "support/exported.hpp"

namespace switchyard::tests {
namespace {

Model two_heads() {
  const Tensor x = Input({.shape = {3}, .name = "readings"});
  const Tensor route = row_index();
  const Tensor y = SwitchCase({Dense(2), Dense(2, "relu")}, {.name = "heads"})(route, x);
  return {{x, route}, {y, Lambda([](Tensor v) { return ops::argmax(v, 1); }, {.name = "best"})(y)}};
}

sy_tensor input_of(const Runtime& runtime, std::size_t index) {
  sy_tensor tensor{};
  must(sy_input(runtime.get(), index, &tensor));
  return tensor;
}

sy_tensor output_of(const Runtime& runtime, std::size_t index) {
  sy_tensor tensor{};
  must(sy_output(runtime.get(), index, &tensor));
  return tensor;
}

std::vector<std::int64_t> sizes_of(const sy_tensor& tensor) {
  return {tensor.shape, tensor.shape + tensor.rank};
}

testing::AssertionResult fails(sy_status status, const std::vector<std::string>& words) {
  return refuses([&] { must(status); }, words);
}

sy_options options_with(std::int64_t sy_options::*field, std::int64_t value) {
  sy_options options{};
  options.size = sizeof options;
  options.*field = value;
  return options;
}

TEST(Runtime, DescribesInputsOutputsAndMetadata) {
  const Model model = two_heads();
  model.metadata()["labels"] = {"yes", "né\nno"};
  const TemporaryFolder folder;
  model.export_to(folder / "é.SafeTensors");
  const sy_options options = options_with(&sy_options::max_batch_size, 4);
  sy_predictor* opened = nullptr;
  must(sy_open((folder / "é.SafeTensors").c_str(), &options, &opened));
  const Runtime runtime(opened, sy_close);

  ASSERT_EQ(sy_input_count(opened), 2U);
  ASSERT_EQ(sy_output_count(opened), 2U);
  EXPECT_STREQ(sy_metadata(opened, "labels", 1), "né\nno");
  EXPECT_EQ(sy_metadata(opened, "labels", 2), nullptr);
  EXPECT_EQ(sy_metadata(opened, "other", 0), nullptr);
  const sy_tensor x = input_of(runtime, 0);
  EXPECT_STREQ(x.name, "readings");
  EXPECT_EQ(sizes_of(x), (std::vector<std::int64_t>{4, 3}));
  EXPECT_EQ(x.size, 12);
  EXPECT_EQ(x.has_rows, 1);
  EXPECT_EQ(output_of(runtime, 0).has_rows, 1);
  EXPECT_EQ(input_of(runtime, 1).dtype, SY_INT32);

  EXPECT_STREQ(output_of(runtime, 0).name, "heads");
  EXPECT_STREQ(output_of(runtime, 1).name, "best");
  EXPECT_EQ(sizes_of(output_of(runtime, 0)), (std::vector<std::int64_t>{-1, 2}));
  EXPECT_EQ(output_of(runtime, 0).data, nullptr);
  must(sy_run(opened, 3));
  EXPECT_EQ(sizes_of(output_of(runtime, 0)), (std::vector<std::int64_t>{3, 2}));
  EXPECT_EQ(output_of(runtime, 0).size, 6);
}

TEST(Runtime, AFailedRunLeavesNoOutputAndTheNextOneWorks) {
  const Model model = two_heads();
  const Runtime runtime = open_exported(model);
  const Array x = noise({2, 3});
  EXPECT_TRUE(refuses(
      [&] {
        run_runtime(runtime.get(), {x, ints({0, 5})});
      },
      {"heads", "index 5 in row 1"}));
  EXPECT_EQ(output_of(runtime, 0).data, nullptr);
  EXPECT_TRUE(
      near(run_runtime(runtime.get(), {x, ints({0, 1})})[0], model.predict({x, ints({0, 1})})[0]));
}

TEST(Runtime, MisuseIsAnErrorThatSaysWhy) {
  const std::string bytes = exported_bytes(two_heads());
  const Runtime runtime = open_bytes(bytes);
  sy_predictor* predictor = runtime.get();
  sy_tensor tensor{};
  EXPECT_TRUE(fails(sy_input(predictor, 2, &tensor), {"no input 2"}));
  EXPECT_TRUE(fails(sy_output(predictor, SIZE_MAX, &tensor), {"no output"}));
  EXPECT_TRUE(fails(sy_input(predictor, 0, nullptr), {"input is NULL"}));
  EXPECT_TRUE(fails(sy_run(nullptr, 1), {"predictor is NULL"}));
  EXPECT_TRUE(fails(sy_run(predictor, 2), {"2 rows", "room for 1"}));
  EXPECT_TRUE(fails(sy_run(predictor, -1), {"-1 rows"}));
  EXPECT_TRUE(fails(sy_run_steps(predictor, 1, 1), {"max_steps"}));
  const std::array<std::int64_t, 9> sizes{2, 4, 1, 1, 1, 1, 1, 1, 1};
  EXPECT_TRUE(fails(sy_resize_input(predictor, 0, sizes.data(), 2), {"readings", "(2, 4)"}));
  EXPECT_TRUE(fails(sy_resize_input(predictor, 0, sizes.data(), 9), {"at most 8 axes"}));
  EXPECT_TRUE(fails(sy_resize_input(predictor, 0, nullptr, 2), {"needs a shape"}));
  const std::array<std::int64_t, 2> negative{-2, 3};
  EXPECT_TRUE(fails(sy_resize_input(predictor, 0, negative.data(), 2), {"cannot be -2"}));
  const std::array<std::int64_t, 2> beyond_memory{std::int64_t{1} << 61, 3};
  EXPECT_EQ(sy_resize_input(predictor, 0, beyond_memory.data(), 2), SY_ERROR);
  must(sy_run(predictor, 1));

  EXPECT_TRUE(fails(sy_open(nullptr, nullptr, &predictor), {"path is NULL"}));
  EXPECT_EQ(predictor, nullptr);
  EXPECT_TRUE(fails(sy_open("missing.safetensors", nullptr, &predictor),
                    {"missing.safetensors", "No such file"}));
  EXPECT_TRUE(fails(sy_open(".", nullptr, &predictor), {"directory"}));
  EXPECT_TRUE(refuses([&] { open_bytes(bytes, options_with(&sy_options::max_batch_size, -1)); },
                      {"max_batch_size"}));
  EXPECT_TRUE(refuses([&] { open_bytes(bytes, options_with(&sy_options::max_history, 5)); },
                      {"need max_steps"}));
  sy_close(nullptr);
}

TEST(Runtime, TakesTheOptionsOfEarlierAndLaterReleases) {
  const std::string bytes = exported_bytes(two_heads());
  struct {
    sy_options known = options_with(&sy_options::max_batch_size, 3);
    std::int64_t later = 0;
  } options;
  const auto rows_with_size = [&](std::size_t size) {
    options.known.size = size;
    sy_predictor* opened = nullptr;
    must(sy_open_memory(bytes.data(), bytes.size(), &options.known, &opened));
    return input_of(Runtime(opened, sy_close), 0).shape[0];
  };
  EXPECT_EQ(rows_with_size(sizeof options), 3);
  EXPECT_EQ(rows_with_size(offsetof(sy_options, max_batch_size)), 1);
  EXPECT_TRUE(refuses([&] { rows_with_size(0); }, {"sizeof(sy_options)"}));
  options.later = 1;
  EXPECT_TRUE(refuses([&] { rows_with_size(sizeof options); }, {"does not have", sy_version()}));
}

TEST(Runtime, TextsAndOtherFreeSizesWaitForAResize) {
  const Tensor text = Input({.shape = {}, .text = true});
  const Runtime runtime =
      open_exported(Model(text, TextVectorization({.vocabulary = {"to", "be"}})(text)));
  EXPECT_EQ(input_of(runtime, 0).is_text, 1);
  EXPECT_EQ(sizes_of(input_of(runtime, 0)), (std::vector<std::int64_t>{1, -1}));
  EXPECT_EQ(input_of(runtime, 0).data, nullptr);
  EXPECT_TRUE(fails(sy_run(runtime.get(), 1), {"resize_input"}));
  EXPECT_TRUE(near(run_runtime(runtime.get(), {std::vector<std::string>{"To be, or", "be"}})[0],
                   ints({2, 3, 1, 3, 0, 0}, {2, 3})));
}

TEST(Runtime, CopiesRunOnOtherThreadsAndOutliveTheOriginal) {
  const Model model = two_heads();
  const std::vector<Array> feed{noise({5, 3}), labels({5}, 2)};
  Runtime original = open_exported(model);
  std::array<sy_predictor*, 4> copies{};
  {
    std::vector<std::jthread> threads;
    for (sy_predictor*& copy : copies)
      threads.emplace_back([&] { EXPECT_EQ(sy_copy(original.get(), &copy), SY_OK); });
  }
  original.reset();
  const Array want = model.predict(feed)[0];
  std::vector<std::jthread> threads;
  for (int i = 0; i < std::ssize(copies); ++i) {
    threads.emplace_back([&, i] {
      const Runtime own(copies[i], sy_close);
      EXPECT_EQ(sy_run(own.get(), 10 + i), SY_ERROR);
      for (int run = 0; run < 50; ++run) EXPECT_TRUE(near(run_runtime(own.get(), feed)[0], want));
      EXPECT_TRUE(
          std::string_view(sy_last_error()).starts_with("cannot run 1" + std::to_string(i)));
    });
  }
}

TEST(Runtime, DrawsRepeatOnlyWithOneSeed) {
  const Tensor x = Input({64});
  const Model model(x, Dropout(0.5)(x, {.training = true}));
  const std::vector<Array> feed{noise({2, 64})};
  const Runtime first = open_exported(model), second = open_exported(model);
  const auto draw = [&](const Runtime& own) { return values_of(run_runtime(own.get(), feed)[0]); };
  EXPECT_NE(draw(first), draw(second));
  for (const Runtime* own : {&first, &second}) must(sy_set_random_seed(own->get(), 5));
  sy_predictor* copy = nullptr;
  must(sy_copy(first.get(), &copy));
  const std::vector<double> seeded = draw(first);
  EXPECT_EQ(draw(second), seeded);
  EXPECT_NE(draw(first), seeded);
  EXPECT_NE(draw(Runtime(copy, sy_close)), seeded);
}

TEST(Runtime, AGradientInABranchSeesTheDrawsOutsideIt) {
  const Tensor x = Input({8}), route = row_index();
  const Tensor y = ops::dropout(x * x, 0.5);
  const Tensor slopes = ops::switch_case(
      route, {[&] { return ops::gradients(ops::sum(y), {x})[0]; }, [&] { return x; }});
  EXPECT_TRUE(
      same_after_export(Model({x, route}, {y, slopes}), {{noise({5, 8}), ints({1, 0, 1, 0, 0})}}));
}

TEST(Runtime, StatesStartWhereTheyWereAndCanBeReset) {
  const Tensor x = Input({.batch_shape = {2, 3, 2}});
  const Model model(x, LSTM(4, {.stateful = true})(x));
  const Array steps = noise({2, 3, 2});
  const Array from_zeros = model.predict(steps)[0];
  EXPECT_TRUE(same_after_export(model, {{steps}, {steps}}));
  const Runtime runtime = open_exported(model);
  EXPECT_EQ(input_of(runtime, 0).has_rows, 0);
  EXPECT_EQ(output_of(runtime, 0).has_rows, 0);
  EXPECT_FALSE(near(run_runtime(runtime.get(), {steps})[0], from_zeros));
  must(sy_reset_states(runtime.get()));
  EXPECT_TRUE(near(run_runtime(runtime.get(), {steps})[0], from_zeros));
}

TEST(Runtime, AStreamGivesWhatPredictDoes) {
  const Tensor x = Input({.shape = {None, 2}, .name = "sound"}), route = row_index();
  const Tensor h = Conv1D(4, 3, {.padding = "causal"})(x);
  const Layer branches =
      SwitchCase({causal_attention(MultiHeadAttention(2, 2)), GRU(4, {.return_sequences = true})});
  const Model model({x, route}, branches(route, h));
  const Array sound = noise({2, 9, 2}), routes = ints({1, 0});
  const Array want = model.predict({sound, routes})[0];

  sy_options options = options_with(&sy_options::max_steps, 5);
  const std::array<const char*, 2> names{"sound", nullptr};
  options.streamed_inputs = names.data();
  options.max_batch_size = 2;
  options.max_history = 9;
  const Runtime stream = open_exported(model, options);
  EXPECT_EQ(input_of(stream, 0).is_streamed, 1);
  EXPECT_EQ(input_of(stream, 1).is_streamed, 0);
  EXPECT_EQ(output_of(stream, 0).is_streamed, 1);
  std::ranges::copy(routes.values<int>(), static_cast<int*>(input_of(stream, 1).data));
  for (int pass = 0; pass < 2; ++pass) {
    int begin = 0;
    for (const int steps : {1, 5, 3}) {
      const Array piece = steps_between(sound, begin, begin + steps);
      std::ranges::copy(piece.values<float>(), static_cast<float*>(input_of(stream, 0).data));
      EXPECT_TRUE(fails(sy_run_steps(stream.get(), 2, 6), {"max_steps is 5"}));
      must(sy_run_steps(stream.get(), 2, steps));
      EXPECT_TRUE(
          near(runtime_outputs(stream.get())[0], steps_between(want, begin, begin + steps)));
      begin += steps;
    }
    must(sy_reset_states(stream.get()));
  }
  const Model looks_ahead(x,
                          Bidirectional(LSTM(2, {.return_sequences = true, .name = "ahead"}))(x));
  EXPECT_TRUE(refuses([&] { open_exported(looks_ahead, options); }, {"cannot stream", "ahead"}));
}

}  // namespace
}  // namespace switchyard::tests
