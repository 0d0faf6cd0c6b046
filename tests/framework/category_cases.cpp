// The ops under the lookup layers.
#include "framework/op_cases.hpp"
#include "ops/bins.hpp"
#include "ops/refusal.hpp"
#include "ops/tokens.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

Array hashes(const std::vector<std::string>& tokens, const Shape& shape) {
  std::vector<Index> values(tokens.size());
  std::ranges::transform(tokens, values.begin(), hash_of_token);
  return Array::from(values, shape);
}

// Whole, since a comparison as reals would drop a hash's lowest bits.
Tensor matches(const Tensor& got, const Tensor& want) { return ops::cast(got == want, int32); }

std::vector<OpCase> category_cases() {
  const Array texts = std::vector<std::string>{" To be,\tor", "", "é b"};
  Tokenizer words, characters;
  words.lowers = words.strips_punctuation = true;
  words.split = Tokenizer::Split::whitespace;
  words.ngrams = {2, 1};
  characters.split = Tokenizer::Split::character;
  const auto four_tokens = [](const Tokenizer& tokenizer) {
    return [=](In in) { return matches(hashed_tokens(in[0], tokenizer, ops::constant(4)), in[1]); };
  };
  const Array all_match = ints(std::vector(12, 1), {3, 4});
  return {
      {"a boundary belongs to the bin above",
       [](In in) { return bin_of(in[0], in[1]); },
       {column({-1, 0, 1, 5, NAN}), floats({0, 2, 2})},
       ints({0, 1, 1, 3, 3}, {5, 1}),
       1,
       false},
      {"ids outside are not counted",
       [](In in) { return bin_counts(ops::cast(in[0], int64), 3); },
       {ints({2, 0, 2, -1, 3, 1}, {2, 3})},
       floats({1, 0, 2, 0, 1, 0}, {2, 3}),
       1,
       false},
      {"pairs of words, and then words",
       four_tokens(words),
       {texts, hashes({"to be", "be or", "to", "be", "", "", "", "", "é b", "é", "b", ""}, {3, 4})},
       all_match,
       2,
       false},
      {"characters",
       four_tokens(characters),
       {texts, hashes({" ", "T", "o", " ", "", "", "", "", "é", " ", "b", ""}, {3, 4})},
       all_match,
       2,
       false},
      {"most_tokens",
       [=](In in) { return most_tokens(in[0], words); },
       {texts},
       Array(5),
       1,
       false},
      {"a refusal that does not apply",
       [](In in) { return refused_if(in[0] > 5, in[0], "too large"); },
       {floats({1, -2})},
       floats({1, -2}),
       1},
  };
}

const AddOpCases added_category_cases(category_cases);

}  // namespace
}  // namespace switchyard::tests
