// load_weights on Keras 2's files, which list a nested model's trainable weights first.
#include <switchyard/datasets.hpp>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "files/hdf5.hpp"
#include "io/files.hpp"
#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

// Keras 2.15 wrote this file while the first inner layer was frozen.
TEST(OlderWeights, OfANestedModelSavedPartlyFrozen) {
  for (const int frozen : {-1, 0, 1}) {
    const Sequential inner({Input({3}), Dense(3, "tanh"), Dense(3, "tanh")});
    const Sequential model({Input({3}), inner, Dense(1)});
    if (frozen >= 0) inner.layers()[frozen].set_trainable(false);
    EXPECT_EQ(logged([&] { model.load_weights(fixture("keras/partly_frozen2.weights.h5")); }), "");
    EXPECT_TRUE(near(model.predict(read_npy(fixture("keras/partly_frozen2.x.npy"))),
                     read_npy(fixture("keras/partly_frozen2.npy"))));
  }
}

// For each dataset in the file's order: its name, and the position of its weight in the layer.
using Listing = std::vector<std::pair<std::string, int>>;

// Expects every weight in its place, and gives the warnings.
std::string load_into(const Layer& layer, const Shape& row, const Listing& listing,
                      const std::string& config = {}) {
  const Sequential model({Input({.shape = row}), layer});
  std::vector<Array> wanted;
  for (const Array& weight : layer.get_weights())
    wanted.push_back(noise(weight.shape(), static_cast<unsigned>(wanted.size())));
  const TemporaryFolder folder;
  {
    detail::Hdf5Writer file;
    for (std::size_t i = 0; i < listing.size(); ++i) {
      file.write("inner/" + listing[i].first, wanted[listing[i].second]);
      file.set_text("inner", ("weight_names" + std::to_string(i)).c_str(), listing[i].first);
    }
    file.set_text("/", "layer_names", "inner");
    if (!config.empty()) file.set_text("/", "model_config", config);
    detail::write_file(folder / "weights.h5", *file.finish());
  }
  const std::string warnings = logged([&] { model.load_weights(folder / "weights.h5"); });
  for (std::size_t i = 0; i < wanted.size(); ++i)
    EXPECT_TRUE(near(layer.get_weights()[i], wanted[i], 0)) << "weight " << i;
  return warnings;
}

Layer plain(const std::string& name = {}) { return Dense(2, {.use_bias = false, .name = name}); }

TEST(OlderWeights, AreMatchedByTheirNumbers) {
  const auto three = [] { return Sequential({plain(), plain(), plain()}); };
  EXPECT_EQ(load_into(three(), {2},
                      {{"dense_10/kernel:0", 2}, {"dense/kernel:0", 0}, {"dense_9/kernel:0", 1}}),
            "");
  EXPECT_EQ(load_into(three(), {2},
                      {{"b1_c2/kernel:0", 1}, {"b1_c1/kernel:0", 0}, {"b2_c1/kernel:0", 2}}),
            "");
  // Frozen here, but not when it was saved.
  const Sequential frozen = three();
  frozen.layers()[0].set_trainable(false);
  EXPECT_EQ(load_into(frozen, {2},
                      {{"dense/kernel:0", 0}, {"dense_1/kernel:0", 1}, {"dense_2/kernel:0", 2}}),
            "");
}

TEST(OlderWeights, OfLayersMadeOutOfOrderStayInPlace) {
  const Layer second = plain(), first = plain();
  for (const auto& [a, b] : {std::pair{"dense_1", "dense"}, {"dense", "dense_1"}}) {
    load_into(Sequential({first, second}), {2},
              {{a + std::string("/kernel:0"), 0}, {b + std::string("/kernel:0"), 1}});
  }
  // No freezing turns three layers round.
  EXPECT_NE(load_into(Sequential({plain(), plain(), plain()}), {2},
                      {{"dense_2/kernel:0", 0}, {"dense_1/kernel:0", 1}, {"dense/kernel:0", 2}}),
            "");
}

TEST(OlderWeights, AreMatchedByGivenNamesOrByShapes) {
  const Listing listing{{"decoder/kernel:0", 1}, {"encoder/kernel:0", 0}};
  EXPECT_EQ(load_into(Sequential({plain("encoder"), plain("decoder")}), {2}, listing), "");
  EXPECT_EQ(load_into(Sequential({plain(), plain()}), {3}, listing), "");
  EXPECT_EQ(load_into(Sequential({Dense(2)}), {3}, {{"dense/bias", 1}, {"dense/kernel", 0}}), "");
}

TEST(OlderWeights, AreMatchedByTheSavedConfiguration) {
  const char* config = R"({"config": {"layers": [{"config": {"name": "inner", "layers": [
      {"config": {"name": "encoder"}}, {"config": {"name": "decoder"}}]}}]}})";
  EXPECT_EQ(load_into(Sequential({plain(), plain()}), {2},
                      {{"decoder/kernel:0", 1}, {"encoder/kernel:0", 0}}, config),
            "");
}

TEST(OlderWeights, ThatNothingTellsApartFollowKerasWithAWarning) {
  const Sequential inner({plain(), plain()}, {.name = "coder"});
  inner.layers()[0].set_trainable(false);
  const std::string warning =
      load_into(inner, {2}, {{"decoder/kernel:0", 1}, {"encoder/kernel:0", 0}});
  EXPECT_NE(warning.find("\"coder\" is a guess"), std::string::npos) << warning;
}

TEST(OlderWeights, KeepStatisticsWithTheirLayers) {
  Listing listing;
  for (const auto& [layer, weight] :
       {std::pair{1, 0}, {1, 1}, {0, 0}, {0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}}) {
    const std::array leaves{"gamma", "beta", "moving_mean", "moving_variance"};
    listing.emplace_back(fmt::format("batch_normalization_{}/{}:0", layer + 4, leaves[weight]),
                         4 * layer + weight);
  }
  EXPECT_EQ(load_into(Sequential({BatchNormalization(), BatchNormalization()}), {2}, listing), "");
}

TEST(OlderWeights, FindThePartsOfBuiltInLayers) {
  const auto both_ways = [] {
    return Bidirectional(SimpleRNN(1, {.use_bias = false, .return_sequences = true}));
  };
  Listing listing;
  for (const int cell : {2, 3, 0, 1}) {
    const std::string path =
        fmt::format("bidirectional_{0}/{1}_simple_rnn_{0}/simple_rnn_cell_{2}/", cell / 2 + 1,
                    cell % 2 == 0 ? "forward" : "backward", cell);
    listing.emplace_back(path + "kernel:0", 2 * cell);
    listing.emplace_back(path + "recurrent_kernel:0", 2 * cell + 1);
  }
  EXPECT_EQ(load_into(Sequential({both_ways(), both_ways()}), {3, 2}, listing), "");

  const Tensor x = Input({3, 2});
  const Model attention(x, MultiHeadAttention(2, 2, {.use_bias = false})(x, x));
  EXPECT_EQ(load_into(attention, {3, 2},
                      {{"multi_head_attention/query/kernel:0", 0},
                       {"multi_head_attention/key/kernel:0", 1},
                       {"multi_head_attention/value/kernel:0", 2},
                       {"multi_head_attention/attention_output/kernel:0", 3}}),
            "");
}

}  // namespace
}  // namespace switchyard::tests
