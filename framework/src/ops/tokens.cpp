#include "ops/tokens.hpp"

#include <limits>

#include "core/random.hpp"
#include "core/texts.hpp"
#include "graph/rows.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

using Split = Tokenizer::Split;

// Those of <cctype> follow the host's locale.
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_punctuation(char c) {
  return c > ' ' && c <= '~' && !is_upper(c) && (c < 'a' || c > 'z') && (c < '0' || c > '9');
}
bool continues_character(char c) { return (c & 0xC0) == 0x80; }

const Dims& shape_of_texts(const Inference& in) {
  require(in.dtype(0) == uint8, "needs texts, got {}; see InputOptions::text", in.dtype(0));
  for (const Index width : in.attributes<Tokenizer>().ngrams)
    require(width > 0, "an n-gram cannot have {} tokens", width);
  return in.shape_of_rank_at_least(0, 1);
}

template <class Visit>
void for_each_text(Kernel& k, const Visit& visit) {
  const Value& texts = k.in(0);
  const Index bytes = texts.shape.back();
  char* scratch = k.scratch<char>(TokenStream::scratch_bytes(bytes));
  for (Index i = 0; i < texts.shape.product(0, texts.shape.rank() - 1); ++i) {
    const std::string_view text(static_cast<const char*>(texts.data) + i * bytes, bytes);
    visit(TokenStream(k.attributes<Tokenizer>(), text, scratch));
  }
}

void infer_hashed_tokens(Inference& in) {
  in.outputs[0].dtype = int64;
  Dims shape = shape_of_texts(in);
  shape.back() = in.extent(1);
  in.outputs[0].shape = shape;
}

void hashed_tokens_kernel(Kernel& k) {
  Index* next = k.out(0).as<Index>();
  for_each_text(k, [&](TokenStream tokens) {
    for (Index i = 0; i < k.out(0).shape.back(); ++i)
      *next++ = hash_of_token(tokens.next().value_or(""));
  });
}

void infer_most_tokens(Inference& in) {
  in.outputs[0] = {int32, {}};
  (void)shape_of_texts(in);
}

void most_tokens_kernel(Kernel& k) {
  Index most = 0;
  for_each_text(k, [&](TokenStream tokens) {
    Index count = 0;
    while (tokens.next()) ++count;
    most = std::max(most, count);
  });
  require(most <= std::numeric_limits<int>::max(), "a text has {} tokens, beyond int32", most);
  *k.out(0).as<int>() = static_cast<int>(most);
}

constinit const OpDef hashed_tokens_op{
    .name = "hashed_tokens",
    .min_inputs = 2,
    .flags = is_internal | is_exported,
    .first_extent = 1,
    .saved = &saved_as<Tokenizer>,
    .infer = infer_hashed_tokens,
    .kernel = hashed_tokens_kernel,
    .gradient = no_gradient,
    .row_wise = [](const Node& node) { return dims_of(node.inputs[0]).rank() > 1; }};
constinit const OpDef most_tokens_op{.name = "most_tokens",
                                     .flags = is_internal | is_exported,
                                     .saved = &saved_as<Tokenizer>,
                                     .infer = infer_most_tokens,
                                     .kernel = most_tokens_kernel,
                                     .gradient = no_gradient,
                                     .row_wise = never_row_wise};

}  // namespace

TokenStream::TokenStream(const Tokenizer& tokenizer, std::string_view text, char* scratch)
    : tokenizer_(tokenizer) {
  char* end = scratch;
  bool is_after_space = false;
  for (const char c : without_padding(text)) {
    if (tokenizer.strips_punctuation && is_punctuation(c)) continue;
    if (tokenizer.split == Split::whitespace && is_space(c)) {
      is_after_space = true;
      continue;
    }
    const bool starts_token = std::exchange(is_after_space, false) ||
                              (tokenizer.split == Split::character && !continues_character(c));
    if (starts_token && end != scratch) *end++ = ' ';
    *end++ = tokenizer.lowers && is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  tokens_ = {scratch, end};
}

// From one past the start, since a character may itself be a space.
std::size_t TokenStream::end_of_token(std::size_t start) const {
  if (tokenizer_.split == Split::never) return tokens_.size();
  return std::min(tokens_.find(' ', start + 1), tokens_.size());
}

std::optional<std::string_view> TokenStream::next() {
  for (; width_ < tokenizer_.ngrams.size(); ++width_, start_ = 0) {
    std::size_t after = start_;
    Index missing = tokenizer_.ngrams[width_];
    for (; missing > 0 && after < tokens_.size(); --missing) after = end_of_token(after) + 1;
    if (missing > 0) continue;
    const std::size_t start = std::exchange(start_, end_of_token(start_) + 1);
    return tokens_.substr(start, after - 1 - start);
  }
  return std::nullopt;
}

Index hash_of_token(std::string_view token) {
  std::uint64_t hash = 0;
  for (const char c : token) hash = mix(hash, static_cast<std::uint8_t>(c));
  return static_cast<Index>(hash);
}

Tensor hashed_tokens(const Tensor& texts, const Tokenizer& tokenizer, const Tensor& length) {
  return apply(hashed_tokens_op, {texts, length}, tokenizer);
}

Tensor most_tokens(const Tensor& texts, const Tokenizer& tokenizer) {
  return apply(most_tokens_op, {texts}, tokenizer);
}

OpList token_ops() { return {&hashed_tokens_op, &most_tokens_op}; }

}  // namespace switchyard::detail
