#pragma once
// Layers that turn numbers and texts into ids, or into rows of counts. `output_mode` is:
//
//   "int"        the ids;
//   "one_hot"    a new last axis with a 1 at each id, which replaces a last axis of size 1;
//   "multi_hot"  for each row, a 1 at each id that it holds;
//   "count"      for each row, how often it holds each id;
//   "tf_idf"     those counts, each times its token's weight (lookups only).

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/layer.hpp>
#include <vector>

namespace switchyard::layers {

struct CategoryEncodingOptions {
  std::string output_mode = "multi_hot";
  std::string name{};
};

/// Encodes ids below `num_tokens`. Any other gives zeros.
class CategoryEncoding : public Layer {
 public:
  explicit CategoryEncoding(std::int64_t num_tokens, CategoryEncodingOptions options = {});
};

struct DiscretizationOptions {
  /// Give these, in ascending order, or `num_bins` and then call `adapt`.
  std::optional<std::vector<double>> bin_boundaries{};
  std::optional<std::int64_t> num_bins{};
  std::string output_mode = "int";
  std::string name{};
};

/// The number of each value's bin, as int32. A boundary belongs to the bin above it.
class Discretization : public Layer {
 public:
  explicit Discretization(DiscretizationOptions options);

  /// Puts the boundaries at the quantiles of all values, before or after the layer's first call.
  void adapt(const Array& data) const;
  std::vector<double> bin_boundaries() const;
};

/// Ids go to the mask token (if there is one, in "int" mode), then to unknown tokens, and then to
/// the vocabulary, which may itself begin with those. They are int64.
template <class Key>
struct LookupOptions {
  /// Bounds the number of ids.
  std::optional<std::int64_t> max_tokens{};
  /// With 0, an unknown token is an error. Above 1 is for integers, which go by their remainder.
  std::int64_t num_oov_indices = 1;
  std::optional<Key> mask_token{};
  /// Stands for unknown tokens in `vocabulary()`. The default is -1, or "[UNK]".
  std::optional<Key> oov_token{};
  std::vector<Key> vocabulary{};
  /// For "tf_idf": one for each entry of `vocabulary`.
  std::vector<double> idf_weights{};
  std::string output_mode = "int";
  /// Encodes `max_tokens` ids, however many the vocabulary has.
  bool pad_to_max_tokens = false;
  std::string name{};
};

/// A vocabulary is saved with the model, and is not among its weights.
template <class Key>
class Lookup : public Layer {
 public:
  /// Makes the vocabulary of the commonest tokens in `data`. After the layer's first call, it must
  /// fit in the room of that call: give `max_tokens`, and with an encoding `pad_to_max_tokens`.
  void adapt(const Array& data) const;
  /// By id, with the mask and the unknown tokens.
  std::vector<Key> vocabulary() const;
  std::int64_t vocabulary_size() const;

 protected:
  using Layer::Layer;
};

class IntegerLookup : public Lookup<std::int64_t> {
 public:
  explicit IntegerLookup(LookupOptions<std::int64_t> options = {});
};

/// Looks each whole text up. See `InputOptions::text`.
class StringLookup : public Lookup<std::string> {
 public:
  explicit StringLookup(LookupOptions<std::string> options = {});
};

struct TextVectorizationOptions {
  std::optional<std::int64_t> max_tokens{};
  /// Or "lower", "strip_punctuation", or none. As in Keras, only ASCII characters change.
  std::optional<std::string> standardize = "lower_and_strip_punctuation";
  /// Or "character", or none.
  std::optional<std::string> split = "whitespace";
  /// The widths of the runs of tokens to look up: `{1, 2}` is Keras's 2.
  std::vector<std::int64_t> ngrams{1};
  std::string output_mode = "int";
  /// For "int": cuts or pads each row to this length. Without it, to the longest of the batch.
  std::optional<std::int64_t> output_sequence_length{};
  bool pad_to_max_tokens = false;
  std::vector<std::string> vocabulary{};
  std::vector<double> idf_weights{};
  std::string name{};
};

/// Looks up the tokens of one text in each row. In "int" mode, 0 pads and 1 is an unknown token.
class TextVectorization : public Lookup<std::string> {
 public:
  explicit TextVectorization(TextVectorizationOptions options = {});
};

}  // namespace switchyard::layers
