#pragma once

#include "preprocessing/adaptable.hpp"
#include "preprocessing/encoding.hpp"

namespace switchyard::detail {

// An integer or a text.
using Token = Config;

// The base of the lookup layers. In the graph, a token is its key: the integer, or the text's hash.
class VocabularyLayer : public EncodingLayer, public Adaptable {
 public:
  struct Settings {
    std::optional<Index> max_tokens;
    Index unknown_ids = 1;
    Token mask;  // Or null.
    Token unknown;
    std::vector<Token> tokens;
    std::vector<double> weights;  // For tf_idf.
    bool pads = false;
  };
  struct Tally {
    Token token;
    Index occurrences = 0, documents = 0;
  };

  VocabularyLayer(std::string name, std::string output_mode, Settings settings)
      : EncodingLayer(std::move(name), std::move(output_mode)), settings_(std::move(settings)) {}

  void fields(Fields& f) override;
  void configure() override;
  void build(const std::vector<Shape>& shapes) override;

  // Other ids would no longer fit the weights that were trained on these.
  bool follows_its_input() const override { return was_never_adapted(); }
  bool was_never_adapted() const override { return tokens_.empty(); }
  // `tokens` may begin with the special ones. For tf_idf, it has a weight for each.
  void set_vocabulary(std::vector<Token> tokens, std::vector<double> weights);
  // By id.
  std::vector<Token> vocabulary() const;
  Index size() const { return first_id() + std::ssize(tokens_); }

  // If its configuration left the vocabulary to another file: the size that this must have.
  std::optional<Index> awaited_size() const { return awaited_size_; }
  bool weighs_tokens() const { return mode() == "tf_idf"; }
  // For each entry of an encoded row.
  Array padded_weights() const;

 protected:
  // Those that TextVectorization fixes.
  void special_fields(Fields& f);
  void keep_commonest(std::vector<Tally> tallies, Index documents);
  Tensor ids_of(const Tensor& keys) const;
  Tensor encoded(const Tensor& ids) const;

 private:
  Index first_unknown_id() const { return !settings_.mask.is_null() && mode() == "int" ? 1 : 0; }
  Index first_id() const { return first_unknown_id() + settings_.unknown_ids; }
  std::vector<Token> special_tokens() const;
  Index key_of(const Token& token) const;
  // The size of an encoded row, with so many ids.
  Index width_for(Index ids) const;
  void fill_tables() const;

  Settings settings_;  // Its tokens and weights move to those below.
  std::vector<Token> tokens_;
  std::vector<double> weights_;  // By id.
  std::optional<Index> awaited_size_;
  bool is_from_file_ = false;
  Index width_ = 0;
  Variable sorted_keys_, ids_, weight_table_;
};

}  // namespace switchyard::detail
