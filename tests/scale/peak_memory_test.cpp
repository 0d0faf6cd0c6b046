// How much memory the process takes, by the kernel's count, over the size of the values it handles.
#include <malloc.h>

#include <fstream>
#include <switchyard/datasets.hpp>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/saving.hpp>

#include "support/compression.hpp"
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

}  // namespace
}  // namespace switchyard::tests
