// Lookups, bins and texts. Keras's values are in keras_layers_test.cpp.
#include <switchyard/layers.hpp>
#include <switchyard/predictor.hpp>

#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

using Texts = std::vector<std::string>;

const AddLayerCases categories_cases([] {
  const std::vector<Shape> one{{1}}, three{{3}};
  return std::vector<LayerCase>{
      {[] { return CategoryEncoding(4, {.output_mode = "count"}); }, three, {4}, 4},
      {[] {
         return Discretization({.bin_boundaries = std::vector{-0.5, 0.5}});
       },
       three,
       {3}},
      {[] {
         return IntegerLookup({.vocabulary = {3, 1}, .output_mode = "one_hot"});
       },
       three,
       {3, 3},
       4},
      {[] { return StringLookup({.mask_token = "", .vocabulary = {"b"}}); }, three, {3}, 0, true},
      {[] {
         return TextVectorization({.output_sequence_length = 2, .vocabulary = {"b", "a"}});
       },
       one,
       {2},
       0,
       true},
      {[] {
         return TextVectorization(
             {.output_mode = "tf_idf", .vocabulary = {"b", "a"}, .idf_weights = {0.5, 2}});
       },
       one,
       {3},
       0,
       true},
  };
});

Tensor text_input() { return Input({.shape = {1}, .name = "review", .text = true}); }

TEST(Categories, RowsArePaddedToTheLongestOfTheBatch) {
  const Sequential model({text_input(), TextVectorization({.vocabulary = {"b", "a"}})});
  const Texts texts{"a", "", "B? c a"};
  const Array want = ints({3, 0, 0, 0, 0, 0, 2, 1, 3}, {3, 3});
  EXPECT_TRUE(near(model.predict(texts), want));
  EXPECT_TRUE(refuses([&] { model.predict(texts, {.batch_size = 1}); }, {"changes shape"}));
}

TEST(Categories, AModelLearnsFromTexts) {
  set_random_seed(1);
  const Texts reviews{"Good film", "a bad film", "so good!", "BAD", "good, very good", "very bad"};
  const TextVectorization words;
  words.adapt(reviews);
  EXPECT_EQ(words.vocabulary(), (Texts{"", "[UNK]", "good", "bad", "very", "film", "so", "a"}));
  const Sequential model({text_input(), words,
                          Embedding(words.vocabulary_size(), 4, {.mask_zero = true}),
                          GlobalAveragePooling1D(), Dense(1, "sigmoid")});
  model.compile(
      {.optimizer = optimizers::Adam({.learning_rate = 0.05}), .loss = "binary_crossentropy"});
  model.fit(reviews, column({1, 0, 1, 0, 1, 0}), {.batch_size = 4, .epochs = 60, .verbose = 0});
  EXPECT_TRUE(near(model.predict(Texts{"Film: bad.", "So good"}), column({0, 1}), 0.1));
}

TEST(Categories, AdaptingLaterChangesAModelThatHasRun) {
  const StringLookup colours({.max_tokens = 3});
  const Sequential model({text_input(), colours});
  const Texts asked{"red", "blue"};
  EXPECT_TRUE(refuses([&] { model.predict(asked); }, {"call adapt"}));
  colours.adapt(Texts{"red", "green", "red"});
  EXPECT_TRUE(near(model.predict(asked), ints({1, 0}, {2, 1})));
  colours.adapt(Texts{"blue", "blue", "red", "red", "blue", "green"});
  EXPECT_TRUE(near(model.predict(asked), ints({2, 1}, {2, 1})));

  const Discretization halves({.num_bins = 2});
  const Sequential bins({Input({1}), halves});
  EXPECT_TRUE(refuses([&] { bins.predict(column({1})); }, {"call adapt"}));
  halves.adapt(floats({4, 1, 3, 2}));
  EXPECT_TRUE(near(bins.predict(column({1.5, 2})), ints({0, 1}, {2, 1})));
}

TEST(Categories, AVocabularyThatDoesNotFitLeavesTheOldOne) {
  const IntegerLookup lookup({.vocabulary = {5}, .output_mode = "multi_hot"});
  const Sequential model({Input({.shape = {2}, .dtype = int32}), lookup});
  EXPECT_TRUE(refuses([&] { lookup.adapt(ints({1, 2})); }, {"no room", "max_tokens"}));
  EXPECT_EQ(lookup.vocabulary(), (std::vector<std::int64_t>{-1, 5}));
  EXPECT_TRUE(near(model.predict(ints({5, 5}, {1, 2})), floats({0, 1}, {1, 2})));
}

TEST(Categories, TextsAndNumbersAreNeverTakenForEachOther) {
  const Sequential numbers({Input({1}), Dense(1)});
  EXPECT_TRUE(refuses([&] { numbers.predict(Texts{"1"}); }, {"needs numbers, but got texts"}));
  const Sequential texts({text_input(), StringLookup({.vocabulary = {"1"}})});
  EXPECT_TRUE(refuses([&] { texts.predict(column({1})); }, {"\"review\" needs texts"}));
  EXPECT_TRUE(refuses([] { Dense(1)(text_input()); }, {"texts"}));
  EXPECT_TRUE(refuses([] { StringLookup({.vocabulary = {"a"}})(Input({3})); }, {"needs texts"}));
  EXPECT_TRUE(refuses([] { IntegerLookup().adapt(Texts{"1"}); }, {"texts, not numbers"}));
}

TEST(Categories, BadSettingsAndTokensAreRefused) {
  EXPECT_TRUE(refuses([] { StringLookup({.vocabulary = {"a", "a"}}); }, {"\"a\"", "twice"}));
  EXPECT_TRUE(refuses([] { StringLookup({.vocabulary = {"\xff"}}); }, {"UTF-8"}));
  EXPECT_TRUE(refuses([] { StringLookup()(text_input()); }, {"call adapt first"}));
  EXPECT_TRUE(refuses([] { TextVectorization({.split = "comma"}); }, {"comma", "whitespace"}));
  EXPECT_TRUE(refuses(
      [] {
        Discretization({.bin_boundaries = std::vector{1.0, 0.0}});
      },
      {"ascending"}));
  const Sequential strict(
      {text_input(), StringLookup({.num_oov_indices = 0, .vocabulary = {"a"}})});
  EXPECT_TRUE(refuses([&] { strict.predict(Texts{"a", "b"}); }, {"not in the vocabulary"}));
}

}  // namespace
}  // namespace switchyard::tests
