// How much memory the process takes, by the kernel's count, over the size of the values it handles.
#include <malloc.h>

#include <fstream>
#include <switchyard/datasets.hpp>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/preprocessing.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/table_feed.hpp>

#include "support/compression.hpp"
#include "support/resources.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kib;
  }
  return 1024 * kib;
}

struct Growth {
  double peak, kept;
};

// Pages of code are left out, which `action` may touch for the first time.
Growth growth_in(double unit_bytes, const std::function<void()>& action) {
  malloc_trim(0);  // Or `action` would use what earlier tests have freed.
  EXPECT_TRUE(std::ofstream("/proc/self/clear_refs") << 5 << std::flush);  // Resets the peak.
  const double before = status_bytes("RssAnon:");
  action();
  return {(status_bytes("VmHWM:") - status_bytes("RssFile:") - before) / unit_bytes,
          (status_bytes("RssAnon:") - before) / unit_bytes};
}

double weight_bytes(const Model& model) { return 4 * static_cast<double>(model.count_params()); }

Model many_layers() {
  Sequential model({Input({512})});
  for (int i = 0; i < 48; ++i) model.add(Dense(512, {.kernel_initializer = "identity"}));
  return model;
}

Model one_table() {
  return Sequential({Input({.shape = {1}, .dtype = int32}),
                     Embedding(100'000, 128, {.embeddings_initializer = "ones"})});
}

class PeakMemory : public testing::Test {
 protected:
  void expect_lean_loading(const Model& model, const LoadOptions& options = {}) const {
    const double peak = growth_in(weight_bytes(model), [&] { load_model(path, options); }).peak;
    EXPECT_LT(peak, 1.3);
    EXPECT_GT(peak, 0.9) << "the measure misses the weights themselves";
    EXPECT_LT(growth_in(weight_bytes(model), [&] { model.load_weights(path); }).peak, 0.3);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.keras";
};

TEST_F(PeakMemory, OfBuildingSavingAndLoadingIsThatOfTheWeights) {
  for (const auto make : {many_layers, one_table}) {
    const Model model = make();
    const double bytes = weight_bytes(model);
    EXPECT_LT(growth_in(bytes, [&] { make().save(path); }).peak, 1.3);
    expect_lean_loading(model);
    compress_members(path, Compression::deflate);
    expect_lean_loading(model);

    const auto weights = folder / "model.weights.h5";
    EXPECT_LT(growth_in(bytes, [&] { model.save_weights(weights); }).peak, 0.3);
    EXPECT_LT(growth_in(bytes, [&] { model.load_weights(weights); }).peak, 0.3);
  }
}

TEST_F(PeakMemory, LeavesOutAnOptimizerThatIsNotLoaded) {
  const Model model = many_layers();
  model.compile({.optimizer = "adam", .loss = "mse"});
  model.train_on_batch(noise({1, 512}), noise({1, 512}, 2));
  EXPECT_LT(growth_in(weight_bytes(model), [&] { model.save(path); }).peak, 0.3);
  ASSERT_GT(static_cast<double>(file_size(path)), 3 * weight_bytes(model));
  expect_lean_loading(model, {.compile = false});
}

TEST_F(PeakMemory, OfSavingLeavesOutTheSlotsOfBranchesThatNeverRan) {
  const Tensor x = Input({512});
  const Tensor index = batch_index();
  const Model model({x, index}, SwitchCase({Activation("tanh"), many_layers()})(index, x));
  model.compile({.optimizer = "adam", .loss = "mse"});
  model.train_on_batch({noise({1, 512}), ints({0})}, noise({1, 512}, 2));
  EXPECT_LT(growth_in(weight_bytes(model), [&] { model.save(path); }).peak, 0.3);
}

Model normalized_convolutions() {
  Sequential model({Input({4, 256})});
  for (int i = 0; i < 16; ++i) {
    model.add(Conv1D(256, 5, {.padding = "same", .kernel_initializer = "ones"}));
    model.add(BatchNormalization());
    model.add(Conv1DTranspose(256, 5, {.padding = "same", .kernel_initializer = "ones"}));
  }
  return model;
}

Model recurrent_layers() {
  Sequential model({Input({2, 256})});
  for (int i = 0; i < 20; ++i) {
    model.add(LSTM(
        256,
        {.kernel_initializer = "ones", .recurrent_initializer = "ones", .return_sequences = true}));
  }
  return model;
}

// Two calls of a model on different inputs.
Model twins(const Model& tower) {
  const Tensor x = Input({.batch_shape = tower.inputs()[0].shape()});
  return {x, tower(x) + tower(-x)};
}

class PredictorMemory : public PeakMemory {
 protected:
  Growth growth_without_its_model(const Model& model) const {
    model.save(path);
    std::optional<Predictor> predictor;
    return growth_in(weight_bytes(model), [&] {
      predictor = load_model(path).predictor({.threads = 1});
      predictor->run();
    });
  }
};

TEST_F(PredictorMemory, IsOneSetOfWeights) {
  for (const auto make : {many_layers, one_table, normalized_convolutions, recurrent_layers}) {
    const Model model = make();
    SCOPED_TRACE(model.count_params());
    const Growth growth = growth_without_its_model(model);
    EXPECT_NEAR(growth.kept, 1, 0.1);
    EXPECT_LT(growth.peak, 2.2);  // The model's and its own.
  }
}

TEST_F(PredictorMemory, HoldsASharedLayerOnce) {
  for (const auto make : {many_layers, normalized_convolutions, recurrent_layers}) {
    const Model model = twins(make());
    EXPECT_NEAR(growth_without_its_model(model).kept, 1, 0.1) << model.count_params();
  }
}

TEST_F(PeakMemory, OfANpyFileIsThatOfItsArray) {
  const auto file = folder / "array.npy";
  const Array array = Array::zeros({2048, 1024}, float64);
  const double bytes = 8 * static_cast<double>(array.size());
  EXPECT_LT(growth_in(bytes, [&] { write_npy(file, array); }).peak, 0.1);
  const std::string written = read_text(file);
  for (const auto& [plain, other] :
       {std::pair<std::string, std::string>{"f8", "f8"}, {"False", "True "}, {"<f8", ">u8"}}) {
    write_text(file, std::string(written).replace(written.find(plain), plain.size(), other));
    EXPECT_LT(growth_in(bytes, [&] { read_npy(file); }).peak, 1.1) << other;
  }
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST_F(PeakMemory, OfATableIsUnderTwiceItsFile) {
  const auto file = folder / "table.csv";
  for (const std::string row : {"1\n", "1,2,3,4,5,6,7,8\n", "1.25,,\"a b\"\r\n\r\n"}) {
    write_text(file, repeated(row, 4'000'000 / static_cast<int>(row.size())));
    const double peak = growth_in(4e6, [&] { read_csv(file, {.skip_lines = 0}); }).peak;
    EXPECT_LT(peak, 1.5) << row;
    EXPECT_GT(peak, 0.5) << "the measure misses the cells themselves";
  }
}

TEST_F(PeakMemory, OfWindowsIsNotThatOfTheirCopies) {
  constexpr int rows = 20'000, length = 500;
  write_csv(folder / "series.csv", {{"t", noise({rows})}});
  const Sequential model({Input({length, 1}), Normalization(), GlobalAveragePooling1D(), Dense(1)});
  model.compile({.loss = "mse"});
  const auto train_and_predict = [&] {
    const Batch data = read_training_table(model, folder / "series.csv",
                                           {.target = {"t"}, .window = length, .verbose = false});
    model.adapt(data.x);
    model.fit(data.x, data.y, {.verbose = 0});
    predict_table(model, folder / "series.csv", {.verbose = false});
  };
  EXPECT_LT(growth_in(4.0 * rows * length, train_and_predict).peak, 0.25);
}

// Whether each file is refused by its limit, or for want of memory.
bool refuses_large_files_under_a_cap() {
  const TemporaryFolder folder;
  using namespace std::string_literals;
  constexpr int count = 24 << 20;
  const auto csv = folder / "a.csv", npy = folder / "a.npy", npz = folder / "a.npz";
  const auto idx = folder / "a.idx", claim = folder / "claim.gz", wide = folder / "wide.csv";
  const auto notes = folder / "notes.csv";
  write_text(csv, repeated(std::string(1023, '1') + '\n', count / 1024));
  write_text(wide, std::string(count, ','));
  write_text(notes, repeated("a\n", 50'000) + std::string(100'000, 'b'));
  write_npy(npy, Array::zeros({count}, uint8));
  write_zip(npz, {{"x.npy", read_text(npy)}});
  write_text(idx, "\0\0\x08\1\1\x80\0\0"s + std::string(count, '\0'));
  // A stored block of gzip, with the header of 65,536 by 131,072 bytes.
  write_text(claim,
             "\x1F\x8B\x08\0\0\0\0\0\0\3\0\x0C\0\xF3\xFF\0\0\x08\2\0\1\0\0\0\2\0\0\0\xFF\xFF\0\0"s +
                 std::string(65'535, '\0'));
  const DataLimits small{.max_data_bytes = 1 << 20, .max_unpacked_bytes = 1 << 20};
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[&] { read_csv(csv, {.limits = small}); }, "max_data_bytes"},
      {[&] { read_npy(npy, small); }, "max_data_bytes"},
      {[&] { read_idx(idx, small); }, "max_data_bytes"},
      {[&] { read_npz(npz, "x", small); }, "max_unpacked_bytes"},
      {[&] { read_idx(claim); }, "max_unpacked_bytes"},
      {[&] { read_csv("/dev/zero", {.limits = small}); }, "max_unpacked_bytes"},
      {[&] { read_csv(notes).texts({"1"}); }, "max_unpacked_bytes"},
      {[&] { read_csv(wide, {.limits = {.max_columns = 1000}}); }, "max_columns"},
      {[&] { read_csv(csv, {.header = false}); }, "out of memory"},
      {[&] { read_csv("/dev/zero"); }, "out of memory"},
      {[&] { read_npy(npy); }, "out of memory"},
      {[&] { read_npz(npz, "x"); }, "out of memory"},
      {[&] { read_idx(idx); }, "out of memory"}};
  malloc_trim(0);
  cap_resources(16 << 20, 10);
  return std::ranges::all_of(cases, [](const auto& one) {
    const testing::AssertionResult result = refuses(one.first, {one.second});
    std::fputs(result.message(), stderr);
    return static_cast<bool>(result);
  });
}

TEST(DataLimits, HoldUnderAMemoryCap) {
  // A fresh process, since the cap does not count what malloc holds from earlier tests.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(refuses_large_files_under_a_cap() ? 0 : 1), testing::ExitedWithCode(0),
              "");
}

}  // namespace
}  // namespace switchyard::tests
