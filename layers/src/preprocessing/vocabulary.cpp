#include "preprocessing/vocabulary.hpp"

#include <cmath>
#include <filesystem>
#include <numeric>
#include <switchyard/ops.hpp>

#include "ops/bins.hpp"
#include "ops/refusal.hpp"
#include "ops/tokens.hpp"

namespace switchyard::detail {
namespace {

constexpr Index left_out_id = -1, no_vocabulary_id = -2;

// A file could not hold any other text.
void check_utf8(const std::string& text) try {
  (void)std::filesystem::path(std::u8string(text.begin(), text.end())).u32string();
} catch (const std::filesystem::filesystem_error&) {
  fail("a token is not UTF-8 text");
}

Token without_wrapper(const Token& token) {
  return token.get("class_name") == "__bytes__" ? token.at("config").at("value") : token;
}

}  // namespace

void VocabularyLayer::fields(Fields& f) {
  EncodingLayer::fields(f);
  f("max_tokens", settings_.max_tokens);
  f("pad_to_max_tokens", settings_.pads);
  f.ignored("has_input_vocabulary");
  Config tokens = tokens_.empty() ? Config() : Config(vocabulary());
  std::optional<std::vector<double>> weights;
  if (!weights_.empty()) weights = weights_;
  f("vocabulary", tokens);
  f("idf_weights", weights);
  if (!f.is_reading()) return;
  is_from_file_ = true;
  f("vocabulary_size", awaited_size_);
  // A text would be the path of a file, of which Keras keeps a copy.
  if (tokens.is_null() || tokens.is_text()) return;
  awaited_size_.reset();
  std::ranges::transform(tokens.list(), std::back_inserter(settings_.tokens), without_wrapper);
  settings_.weights = weights.value_or(std::vector<double>());
}

void VocabularyLayer::special_fields(Fields& f) {
  f("num_oov_indices", settings_.unknown_ids);
  f("mask_token", settings_.mask);
  f("oov_token", settings_.unknown);
  f.fixed("invert", false);
  if (settings_.unknown_ids <= 1) {
    for (const char* key : {"oov_method", "salt"}) f.ignored(key);
    return;
  }
  f.fixed("oov_method", "floormod");
  f.fixed("salt", {});
}

void VocabularyLayer::configure() {
  check_mode({"int", "one_hot", "multi_hot", "count", "tf_idf"});
  const Index most_unknown = takes_texts() ? 1 : 1 << 20;
  require(settings_.unknown_ids >= 0 && settings_.unknown_ids <= most_unknown,
          "num_oov_indices = {} is not supported, only 0 to {}", settings_.unknown_ids,
          most_unknown);
  require(settings_.max_tokens.value_or(first_id() + 1) > first_id(),
          "max_tokens must be above {}, the number of special tokens", first_id());
  require(settings_.max_tokens || !settings_.pads, "pad_to_max_tokens needs max_tokens");
  for (const Token& token : special_tokens()) (void)key_of(token);
  if (awaited_size_ && *awaited_size_ <= first_id()) awaited_size_.reset();
  if (!settings_.tokens.empty() || !settings_.weights.empty())
    set_vocabulary(std::exchange(settings_.tokens, {}), std::exchange(settings_.weights, {}));
}

void VocabularyLayer::build(const std::vector<Shape>& /*shapes*/) {
  const Index ids = awaited_size_.value_or(size());
  const bool has_vocabulary = ids > first_id();
  require(has_vocabulary || settings_.max_tokens,
          "has no vocabulary yet: call adapt first, or give max_tokens");
  require(has_vocabulary || mode() == "int" || settings_.pads,
          "has no vocabulary yet: call adapt first, or give pad_to_max_tokens");
  const Index room = has_vocabulary && is_from_file_ ? ids : settings_.max_tokens.value_or(ids);
  width_ = width_for(ids);
  if (tokens_.empty()) claim_room(room);
  if (weighs_tokens()) claim_room(width_);
  // One more for the mask token, which may have no id.
  sorted_keys_ = add_table(room + 1, int64);
  ids_ = add_table(room + 1, int64);
  if (weighs_tokens()) weight_table_ = add_table(width_, float32);
  fill_tables();
}

std::vector<Token> VocabularyLayer::special_tokens() const {
  std::vector<Token> tokens(first_unknown_id(), settings_.mask);
  tokens.resize(first_id(), settings_.unknown);
  return tokens;
}

std::vector<Token> VocabularyLayer::vocabulary() const {
  std::vector<Token> tokens = special_tokens();
  tokens.insert(tokens.end(), tokens_.begin(), tokens_.end());
  return tokens;
}

Index VocabularyLayer::key_of(const Token& token) const {
  if (!takes_texts()) return token.integer();
  return hash_of_token(token.text());
}

Index VocabularyLayer::width_for(Index ids) const {
  if (mode() == "int") return 0;
  return settings_.pads ? settings_.max_tokens.value_or(ids) : ids;
}

void VocabularyLayer::set_vocabulary(std::vector<Token> tokens, std::vector<double> weights) {
  require(weights.size() == (weighs_tokens() ? tokens.size() : 0),
          "idf_weights are for \"tf_idf\", which needs one for each token of the vocabulary");
  const std::vector<Token> special = special_tokens();
  if (tokens.size() >= special.size() &&
      std::equal(special.begin(), special.end(), tokens.begin())) {
    tokens.erase(tokens.begin(), tokens.begin() + first_id());
  } else if (!weights.empty()) {
    const double mean =
        std::reduce(weights.begin(), weights.end()) / static_cast<double>(weights.size());
    weights.insert(weights.begin(), first_id(), mean);
  }
  require(!tokens.empty(), "the vocabulary has no tokens");
  std::unordered_set<Index> keys;
  if (!settings_.mask.is_null()) keys.insert(key_of(settings_.mask));
  for (const Token& token : tokens) {
    require(keys.insert(key_of(token)).second,
            "the token {} is in the vocabulary twice, or is the mask token", token);
    if (token.is_text()) check_utf8(token.text());
  }
  const Index ids = first_id() + std::ssize(tokens);
  require(ids <= settings_.max_tokens.value_or(ids),
          "the vocabulary makes {} ids, more than max_tokens", ids);
  require(!ids_.defined() || (ids < dims_of(ids_)[0] && width_for(ids) == width_),
          "the layer was called with another vocabulary, and has no room for one of {} ids; adapt "
          "it first, or give max_tokens (and for an encoding pad_to_max_tokens)",
          ids);
  tokens_ = std::move(tokens);
  weights_ = std::move(weights);
  awaited_size_.reset();
  if (ids_.defined()) fill_tables();
}

// Ties go as in Keras.
void VocabularyLayer::keep_commonest(std::vector<Tally> tallies, Index documents) {
  std::erase_if(tallies, [&](const Tally& tally) {
    return tally.token == settings_.mask || tally.token == settings_.unknown;
  });
  std::ranges::sort(tallies, [](const Tally& a, const Tally& b) {
    if (a.occurrences != b.occurrences) return a.occurrences > b.occurrences;
    return a.token.is_text() ? a.token.text() > b.token.text()
                             : a.token.integer() > b.token.integer();
  });
  if (settings_.max_tokens)
    tallies.resize(std::min(std::ssize(tallies), *settings_.max_tokens - first_id()));
  std::vector<Token> tokens;
  std::vector<double> weights;
  for (Tally& tally : tallies) {
    tokens.push_back(std::move(tally.token));
    if (!weighs_tokens()) continue;
    weights.push_back(
        std::log1p(static_cast<double>(documents) / static_cast<double>(1 + tally.documents)));
  }
  set_vocabulary(std::move(tokens), std::move(weights));
}

Array VocabularyLayer::padded_weights() const {
  std::vector<float> values(weights_.begin(), weights_.end());
  values.resize(width_);
  return Array::from(values, {width_});
}

// The last entry fills the room that is left.
void VocabularyLayer::fill_tables() const {
  std::vector<std::pair<Index, Index>> entries;
  for (const Token& token : tokens_)
    entries.emplace_back(key_of(token), first_id() + std::ssize(entries));
  if (entries.empty()) {
    entries.emplace_back(0, no_vocabulary_id);
  } else if (!settings_.mask.is_null()) {
    entries.emplace_back(key_of(settings_.mask), mode() == "int" ? 0 : left_out_id);
  }
  std::ranges::sort(entries);
  std::vector<Index> keys, ids;
  for (std::size_t i = 0; std::cmp_less(i, dims_of(ids_)[0]); ++i) {
    const auto& [key, id] = entries[std::min(i, entries.size() - 1)];
    keys.push_back(key);
    ids.push_back(id);
  }
  sorted_keys_.assign(Array::from(keys, {keys.size()}));
  ids_.assign(Array::from(ids, {ids.size()}));
  if (weighs_tokens()) weight_table_.assign(padded_weights());
}

Tensor VocabularyLayer::ids_of(const Tensor& keys) const {
  const Tensor place = ops::maximum(bin_of(keys, sorted_keys_) - 1, 0);
  const Tensor nearest = ops::take(ids_, place, 0);
  const Tensor ids =
      refused_if(nearest == no_vocabulary_id, nearest, "has no vocabulary yet: call adapt");
  const Tensor is_unknown = ops::take(sorted_keys_, place, 0) != keys;
  if (settings_.unknown_ids == 0)
    return refused_if(is_unknown, ids,
                      "a token is not in the vocabulary, and num_oov_indices is 0");
  return ops::where(is_unknown, ops::mod(keys, settings_.unknown_ids) + first_unknown_id(), ids);
}

Tensor VocabularyLayer::encoded(const Tensor& ids) const {
  const Tensor rows = EncodingLayer::encoded(ids, width_);
  return weighs_tokens() ? rows * weight_table_ : rows;
}

}  // namespace switchyard::detail
