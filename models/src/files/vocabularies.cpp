#include "files/vocabularies.hpp"

#include <charconv>
#include <sstream>

#include "preprocessing/vocabulary.hpp"

namespace switchyard::detail {
namespace {

Index integer_from(const std::string& line) {
  Index value = 0;
  const char* const end = line.data() + line.size();
  const auto result = std::from_chars(line.data(), end, value);
  require(result.ec == std::errc() && result.ptr == end, "{} is not an integer", Config(line));
  return value;
}

std::vector<Token> tokens_in(const Bytes& file, bool are_texts, Index count) {
  std::istringstream lines(file.part(0, file.size()));
  std::vector<Token> tokens;
  for (std::string line; std::ssize(tokens) <= count && std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    tokens.push_back(are_texts ? Token(line) : Token(integer_from(line)));
  }
  require(std::ssize(tokens) == count,
          "it does not have a line for each of {} tokens; Keras cannot save one with a line break",
          count);
  return tokens;
}

void read_vocabulary(VocabularyLayer& layer, Index count, const Bytes& text, const Hdf5Reader& file,
                     const std::string& path) {
  std::vector<double> weights;
  if (layer.weighs_tokens()) {
    Array stored = layer.padded_weights();
    file.read(path + "vars/idf_weights", stored);
    weights.assign(stored.values<float>().begin(), stored.values<float>().end());
    weights.resize(count);
  }
  layer.set_vocabulary(tokens_in(text, layer.takes_texts(), count), std::move(weights));
}

}  // namespace

void read_vocabularies(const std::vector<Place>& places, const OpenMember& open,
                       const Hdf5Reader& file, Index limit) {
  for (const Place& place : places) {
    auto* layer = layer_as<VocabularyLayer>(place.layer);
    const std::optional<Index> count = layer != nullptr ? layer->awaited_size() : std::nullopt;
    if (!count) continue;
    const std::string name = fmt::format("assets/{}vocabulary.txt", place.path);
    const SharedBytes text = open(name.c_str(), limit, "max_config_bytes");
    if (text != nullptr)
      in_context(name, [&] { read_vocabulary(*layer, *count, *text, file, place.path); });
  }
}

void refuse_awaited_vocabularies(const Layer& model) {
  visit_layers(model, [](const Layer& part) {
    const auto* layer = layer_as<VocabularyLayer>(part);
    require(layer == nullptr || !layer->awaited_size(),
            "{} was adapted, but its vocabulary is not in the file; Keras keeps one only in a "
            "whole .keras archive",
            describe(part));
  });
}

void write_idf_weights(const std::vector<Place>& places, Hdf5Writer& file) {
  for (const Place& place : places) {
    const auto* layer = layer_as<VocabularyLayer>(place.layer);
    if (layer == nullptr || !layer->weighs_tokens()) continue;
    file.write(place.path + "vars/idf_weights", layer->padded_weights());
    if (layer->class_name() == "TextVectorization")
      file.write(place.path + "_lookup_layer/vars/idf_weights", layer->padded_weights());
  }
}

}  // namespace switchyard::detail
