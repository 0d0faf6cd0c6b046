// Files that are read and written a part at a time: large, compressed, piped or changing ones.
#include <sys/stat.h>

#include <fstream>
#include <future>
#include <switchyard/datasets.hpp>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "core/random.hpp"
#include "files/hdf5.hpp"
#include "io/files.hpp"
#include "models/saved_files.hpp"
#include "support/compression.hpp"

namespace switchyard::tests {
namespace {

// Over three spans of a deflated member.
Model large_model() { return Sequential({Input({700}), Dense(701), Dense(3), Dense(90'001)}); }

bool have_same_weights(const Model& a, const Model& b) {
  return std::ranges::equal(a.get_weights(), b.get_weights(), detail::have_equal_bytes);
}

class FilesInParts : public testing::Test {
 protected:
  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.keras";
};

TEST_F(FilesInParts, CompressedMembersLoadAndTheirDamageIsFound) {
  const Model model = large_model();
  for (const Compression method : {Compression::deflate, Compression::bzip2}) {
    model.save(path);
    const auto stored_size = file_size(path);
    compress_members(path, method);
    ASSERT_LT(file_size(path), stored_size);
    EXPECT_TRUE(have_same_weights(load_model(path), model));
    const Model other = large_model();
    other.load_weights(path);
    EXPECT_TRUE(have_same_weights(other, model));

    std::string bytes = read_text(path);
    bytes[bytes.size() * 9 / 10] ^= 1;
    EXPECT_TRUE(refuses([&] { from_bytes(bytes); }, {"model.weights.h5 is damaged"}));
  }
}

TEST_F(FilesInParts, AFlippedBitInADeflatedArchiveIsRefusedOrHarmless) {
  const Model model = Sequential({Input({3}), Dense(4)});
  model.save(path);
  compress_members(path, Compression::deflate);
  const std::string bytes = read_text(path);
  std::size_t refused = 0;
  for (std::size_t position = 0; position < bytes.size(); ++position) {
    std::string damaged = bytes;
    damaged[position] = static_cast<char>(damaged[position] ^ (1 << position % 8));
    try {
      EXPECT_EQ(snapshot(from_bytes(damaged)), snapshot(model)) << position;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, bytes.size() * 3 / 4);
}

TEST_F(FilesInParts, LoadWeightsChangesNothingIfTheLastWeightIsBad) {
  const Sequential model({Input({1}), Dense(100'001)});
  const std::vector<double> before = snapshot(model);
  const auto with_bias = [&](const Array& bias) {
    detail::Hdf5Writer file;
    file.write("layers/dense/vars/0", noise({1, 100'001}));
    file.write("layers/dense/vars/1", bias);
    const detail::SharedBytes bytes = file.finish();
    return bytes->part(0, bytes->size());
  };
  // The file says that it ends a little earlier, inside the last values.
  std::string cut = with_bias(noise({100'001}));
  constexpr int end_address = 40;
  const std::uint64_t end = cut.size() - 4;
  std::memcpy(&cut[end_address], &end, sizeof(end));
  for (const std::string& bytes : {with_bias(noise({5})), with_bias(labels({100'001}, 2)), cut}) {
    write_text(path, bytes);
    EXPECT_TRUE(refuses([&] { model.load_weights(path); }, {"bias"}));
    EXPECT_EQ(snapshot(model), before);
  }
}

TEST_F(FilesInParts, AFileThatChangesAfterItsChecksumIsRefused) {
  Sequential({Input({2}), Dense(2, {.name = "only"})}).save(path);
  const auto overwrite = [&](const std::string& /*config*/) -> Layer {
    const auto time = last_write_time(path);
    std::fstream(path) << "PK";
    last_write_time(path, time + std::chrono::seconds(1));  // The system's clock may be coarse.
    return Dense(2);
  };
  EXPECT_TRUE(refuses(
      [&] {
        load_model(path, {.custom_layers = {{"only", overwrite}}});
      },
      {"changed while it was being read"}));
}

TEST_F(FilesInParts, AFileThatIsReplacedBySavingStillLoads) {
  const Sequential model({Input({2}), Dense(2, {.name = "only"})});
  model.save(path);
  const auto replace = [&](const std::string& /*config*/) -> Layer {
    Sequential({Input({1}), Dense(1)}).save(path);
    return Dense(2);
  };
  EXPECT_EQ(snapshot(load_model(path, {.custom_layers = {{"only", replace}}})), snapshot(model));
}

TEST_F(FilesInParts, PassThroughAPipe) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const Model model = large_model();
  auto saving = std::async(std::launch::async, [&] { model.save(path); });
  const std::string piped = read_text(path);
  saving.get();
  EXPECT_TRUE(piped == saved_bytes(model));

  auto writing = std::async(std::launch::async, [&] { detail::write_file(path, piped); });
  EXPECT_TRUE(have_same_weights(load_model(path), model));
  writing.get();
}

TEST_F(FilesInParts, ALargeNpyFileInFortranOrderIsTransposed) {
  const Array values = noise({301, 401});
  write_npy(path, values);
  std::string bytes = read_text(path);
  bytes.replace(bytes.find("False"), 5, "True ");
  bytes.replace(bytes.find("301, 401"), 8, "401, 301");
  write_text(path, bytes);
  const Array read = read_npy(path);
  int wrong = 0;
  for (int i = 0; i < read.size(); ++i)
    wrong += read.values<float>()[i] != values.values<float>()[i % 301 * 401 + i / 301] ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST_F(FilesInParts, TheOptimizersStateCanBeLeftOut) {
  const auto compiled = [](const Model& model) {
    model.compile({.optimizer = optimizers::Adam({.learning_rate = 0.25}), .loss = "mse"});
    return model;
  };
  const Model model = compiled(Sequential({Input({200}), Dense(200)}));
  const Array x = noise({4, 200});
  model.train_on_batch(x, x);
  model.save(path, {.include_optimizer = false});
  EXPECT_LT(file_size(path), saved_bytes(model).size() * 2 / 5);

  Model copy = model;
  EXPECT_EQ(logged([&] { copy = load_model(path); }), "");
  EXPECT_EQ(copy.optimizer().iterations(), 0);
  EXPECT_EQ(model.optimizer().iterations(), 1);
  copy.train_on_batch(x, x);
  compiled(model).train_on_batch(x, x);
  EXPECT_EQ(snapshot(copy), snapshot(model));
}

// Each initializer takes one seed from the stream, and so does each model.
TEST_F(FilesInParts, LoadingDrawsNoInitialWeights) {
  const Tensor x = Input({3, 4});
  const Tensor steps = Bidirectional(LSTM(2, {.return_sequences = true}))(x);
  const Tensor attended = BatchNormalization()(MultiHeadAttention(2, 2)(steps, steps));
  Model(x, MixtureOfExperts({Dense(2), Dense(2)})(GRU(3)(attended))).save(path);
  set_random_seed(1);
  detail::next_seed();
  const std::uint64_t second = detail::next_seed();
  set_random_seed(1);
  load_model(path);
  EXPECT_EQ(detail::next_seed(), second);
}

}  // namespace
}  // namespace switchyard::tests
