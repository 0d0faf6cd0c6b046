// IntegerLookup, StringLookup and TextVectorization.
#include <numeric>
#include <switchyard/layers/categories.hpp>
#include <switchyard/ops.hpp>
#include <unordered_map>

#include "base/families.hpp"
#include "core/texts.hpp"
#include "ops/internal.hpp"
#include "ops/tokens.hpp"
#include "preprocessing/vocabulary.hpp"

namespace switchyard {
namespace detail {
namespace {

using Split = Tokenizer::Split;

template <class Key>
class Counter {
 public:
  // Documents come in ascending order.
  void add(const Key& key, Index document) {
    auto& [place, last_document] = seen_.try_emplace(key, tallies.size(), -1).first->second;
    if (place == tallies.size()) tallies.push_back({key});
    ++tallies[place].occurrences;
    if (std::exchange(last_document, document) != document) ++tallies[place].documents;
  }

  std::vector<VocabularyLayer::Tally> tallies;

 private:
  std::unordered_map<Key, std::pair<std::size_t, Index>> seen_;
};

Index rows_in(const Array& data) {
  require(data.shape().rank() > (data.holds_texts() ? 1 : 0) && data.size() > 0,
          "needs rows to adapt to, got shape {}", data.shape());
  return data.shape()[0];
}

template <class Key>
VocabularyLayer::Settings settings_of(const layers::LookupOptions<Key>& options, Key unknown) {
  return {options.max_tokens,
          options.num_oov_indices,
          Codec<std::optional<Key>>::write(options.mask_token),
          options.oov_token.value_or(unknown),
          {options.vocabulary.begin(), options.vocabulary.end()},
          options.idf_weights,
          options.pad_to_max_tokens};
}

class IntegerLookupImpl : public VocabularyLayer {
 public:
  explicit IntegerLookupImpl(const layers::LookupOptions<Index>& options = {})
      : VocabularyLayer(options.name, options.output_mode, settings_of<Index>(options, -1)) {}

  std::string class_name() const override { return "IntegerLookup"; }

  void fields(Fields& f) override {
    VocabularyLayer::fields(f);
    special_fields(f);
    f.fixed("vocabulary_dtype", "int64");
  }

  Tensor forward(const Tensor& x) override { return encoded(ids_of(cast_to(x, int64))); }

  void adapt(const DataInParts& data) override {
    Counter<Index> counter;
    Index rows = 0;
    data([&](const Array& part) {
      const Index row_size = part.size() / rows_in(part);
      const Array whole = part.astype(int64);
      for (Index i = 0; i < whole.size(); ++i)
        counter.add(whole.values<Index>()[i], rows + i / row_size);
      rows += rows_in(part);
    });
    keep_commonest(std::move(counter.tallies), rows);
  }
};

class TextLookup : public VocabularyLayer {
 public:
  using VocabularyLayer::VocabularyLayer;

  bool takes_texts() const override { return true; }

  void fields(Fields& f) override {
    VocabularyLayer::fields(f);
    f.fixed("encoding", "utf-8");
  }

  void adapt(const DataInParts& data) override {
    Counter<std::string> counter;
    Index rows = 0;
    data([&](const Array& part) {
      const std::vector<std::string_view> texts = texts_in(part);
      const Index row_size = std::ssize(texts) / rows_in(part);
      std::string scratch(TokenStream::scratch_bytes(part.shape()[-1]), '\0');
      for (Index i = 0; i < std::ssize(texts); ++i) {
        const Index row = rows + i / row_size;
        TokenStream tokens(tokenizer_, texts[i], scratch.data());
        while (const auto token = tokens.next()) counter.add(std::string(*token), row);
        if (texts[i].empty()) counter.add("", row);
      }
      rows += rows_in(part);
    });
    keep_commonest(std::move(counter.tallies), rows);
  }

 protected:
  Tensor whole_keys(const Tensor& texts) const {
    return ops::squeeze(hashed_tokens(texts, tokenizer_, ops::constant(1)), -1);
  }

  Tokenizer tokenizer_;
};

class StringLookupImpl : public TextLookup {
 public:
  explicit StringLookupImpl(const layers::LookupOptions<std::string>& options = {})
      : TextLookup(options.name, options.output_mode, settings_of<std::string>(options, "[UNK]")) {}

  std::string class_name() const override { return "StringLookup"; }

  void fields(Fields& f) override {
    TextLookup::fields(f);
    special_fields(f);
  }

  Tensor forward(const Tensor& texts) override { return encoded(ids_of(whole_keys(texts))); }
};

class TextVectorizationImpl : public TextLookup {
 public:
  explicit TextVectorizationImpl(const layers::TextVectorizationOptions& options = {})
      : TextLookup(options.name, options.output_mode,
                   {options.max_tokens,
                    1,
                    "",
                    "[UNK]",
                    {options.vocabulary.begin(), options.vocabulary.end()},
                    options.idf_weights,
                    options.pad_to_max_tokens}),
        standardize_(options.standardize),
        split_(options.split),
        length_(options.output_sequence_length) {
    tokenizer_.ngrams = options.ngrams;
  }

  std::string class_name() const override { return "TextVectorization"; }

  void fields(Fields& f) override {
    TextLookup::fields(f);
    for (const auto& [key, choice] :
         {std::pair("standardize", &standardize_), {"split", &split_}}) {
      Config value = Codec<std::optional<std::string>>::write(*choice);
      f(key, value);
      require(!value.is_dict(), "{} is a Python function", key);
      *choice = Codec<std::optional<std::string>>::read(value);
    }
    f("output_sequence_length", length_);
    f.fixed("ragged", false);
    Config ngrams = Codec<std::vector<Index>>::write(tokenizer_.ngrams);
    if (tokenizer_.ngrams == std::vector<Index>{1}) ngrams = {};
    f("ngrams", ngrams);
    if (ngrams.is_list()) tokenizer_.ngrams = Codec<std::vector<Index>>::read(ngrams);
    if (!ngrams.is_number()) return;
    tokenizer_.ngrams.resize(std::clamp<Index>(ngrams.integer(), 0, widest_ngram + 1));
    std::iota(tokenizer_.ngrams.begin(), tokenizer_.ngrams.end(), 1);
  }

  void configure() override {
    TextLookup::configure();
    if (standardize_) {
      (void)position_among("standardize", *standardize_,
                           {"lower_and_strip_punctuation", "lower", "strip_punctuation"});
      tokenizer_.lowers = standardize_->starts_with("lower");
      tokenizer_.strips_punctuation = standardize_->ends_with("punctuation");
    }
    if (split_) {
      tokenizer_.split = position_among("split", *split_, {"whitespace", "character"}) == 0
                             ? Split::whitespace
                             : Split::character;
    }
    const std::vector<Index>& widths = tokenizer_.ngrams;
    require(!widths.empty() && std::ssize(widths) <= widest_ngram && std::ranges::min(widths) > 0 &&
                std::ranges::max(widths) <= widest_ngram,
            "ngrams needs widths from 1 to {}", widest_ngram);
    require(split_ || widths == std::vector<Index>{1}, "ngrams needs a split");
    require(!split_ || mode() != "one_hot", "\"one_hot\" is for whole texts, without a split");
    require(!length_ || (mode() == "int" && *length_ > 0 && std::in_range<int>(*length_)),
            "output_sequence_length must be positive, and is only for \"int\"");
  }

  Tensor forward(const Tensor& texts) override {
    require(texts.rank() == 2 || (texts.rank() == 3 && (!split_ || dims_of(texts)[1] == 1)),
            "needs one text in each row, got bytes of shape {}; see InputOptions::text",
            dims_of(texts));
    return encoded(ids_of(split_ ? split_keys(texts) : padded(whole_keys(texts))));
  }

 private:
  static constexpr Index widest_ngram = 64;

  Tensor split_keys(const Tensor& given) const {
    const Tensor texts = given.rank() == 3 ? ops::squeeze(given, 1) : given;
    return hashed_tokens(texts, tokenizer_, tokens_in_a_row(texts));
  }

  // An encoding ignores the padding, so it takes a bound that does not depend on the other rows.
  Tensor tokens_in_a_row(const Tensor& texts) const {
    if (length_) return ops::constant(static_cast<int>(*length_));
    if (mode() == "int") return most_tokens(texts, tokenizer_);
    const Tensor bytes = dim(texts, 1);
    return (tokenizer_.split == Split::character ? bytes : ops::floor_divide(bytes + 1, 2)) *
           static_cast<int>(tokenizer_.ngrams.size());
  }

  Tensor padded(const Tensor& keys) const {
    if (keys.rank() == 1 && (length_ || mode() != "int")) return padded(ops::expand_dims(keys, 1));
    if (!length_) return keys;
    return ops::take(ops::pad(keys, {{0, 0}, {0, *length_}}), ops::arange(*length_), 1);
  }

  std::optional<std::string> standardize_, split_;
  std::optional<Index> length_;
};

}  // namespace

LayerList lookup_layers() {
  return {blank<IntegerLookupImpl>, blank<StringLookupImpl>, blank<TextVectorizationImpl>};
}

}  // namespace detail

using namespace detail;

template <class Key>
void layers::Lookup<Key>::adapt(const Array& data) const {
  in_context(describe(*this), [&] { layer_as<VocabularyLayer>(*this)->adapt(in_one_part(data)); });
}

template <class Key>
std::vector<Key> layers::Lookup<Key>::vocabulary() const {
  return Codec<std::vector<Key>>::read(layer_as<VocabularyLayer>(*this)->vocabulary());
}

template <class Key>
std::int64_t layers::Lookup<Key>::vocabulary_size() const {
  return layer_as<VocabularyLayer>(*this)->size();
}

template class layers::Lookup<std::int64_t>;
template class layers::Lookup<std::string>;

layers::IntegerLookup::IntegerLookup(LookupOptions<std::int64_t> options)
    : Lookup(configured<IntegerLookupImpl>(std::move(options))) {}

layers::StringLookup::StringLookup(LookupOptions<std::string> options)
    : Lookup(configured<StringLookupImpl>(std::move(options))) {}

layers::TextVectorization::TextVectorization(TextVectorizationOptions options)
    : Lookup(configured<TextVectorizationImpl>(std::move(options))) {}

}  // namespace switchyard
