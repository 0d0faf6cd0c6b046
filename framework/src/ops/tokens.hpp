#pragma once
// Texts as tokens. In a graph, a token is the 64-bit hash of its bytes.

#include <optional>
#include <string_view>

#include "graph/node.hpp"

namespace switchyard::detail {

struct Tokenizer {
  enum class Split : std::uint8_t { never, whitespace, character };

  bool lowers = false;              // ASCII letters only, as in TensorFlow.
  bool strips_punctuation = false;  // ASCII too.
  Split split = Split::never;
  // For each width in turn, all runs of so many tokens, joined by spaces.
  std::vector<Index> ngrams{1};

  void fields(AttributeFields& f) {
    f(lowers);
    f(strips_punctuation);
    f.choice(split, Split::character);
    f.rest(ngrams);
  }
};

// The tokens of one text, one after another.
class TokenStream {
 public:
  static Index scratch_bytes(Index text_bytes) { return 2 * text_bytes; }

  // `text` may end in zeros. The tokens lie in `scratch`.
  TokenStream(const Tokenizer& tokenizer, std::string_view text, char* scratch);
  std::optional<std::string_view> next();

 private:
  std::size_t end_of_token(std::size_t start) const;

  const Tokenizer& tokenizer_;
  std::string_view tokens_;  // With a space after each but the last.
  std::size_t width_ = 0, start_ = 0;
};

// It is 0 for the empty token, which also pads.
Index hash_of_token(std::string_view token);

// int64, with the first `length` tokens of each text in place of its bytes.
Tensor hashed_tokens(const Tensor& texts, const Tokenizer& tokenizer, const Tensor& length);
// An int32 scalar: the tokens of the text that has the most.
Tensor most_tokens(const Tensor& texts, const Tokenizer& tokenizer);

}  // namespace switchyard::detail
