#include "files/extra.hpp"

#include <bit>

#include "files/format.hpp"
#include "files/json.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "weights/sparse_table.hpp"

namespace switchyard::detail {
namespace {

// JSON holds only Unicode, so other text, such as a label from a Latin-1 table, is a list of bytes.
Config write_text(const std::string& text) {
  if (parse_json(to_json(text), {}) == text) return text;
  return written(std::vector<std::uint8_t>(text.begin(), text.end()));
}

std::string read_text(const Config& config) {
  if (config.is_text()) return config.text();
  const auto bytes = read_as<std::vector<std::uint8_t>>(config);
  return {bytes.begin(), bytes.end()};
}

// Each entry is its key, then its texts.
Config write_metadata(const Metadata& metadata) {
  Config::List entries;
  for (const auto& [key, texts] : metadata) {
    Config::List entry(1, write_text(key));
    for (const std::string& text : texts) entry.push_back(write_text(text));
    entries.emplace_back(std::move(entry));
  }
  return entries;
}

Metadata read_metadata(const Config& entries) {
  Metadata metadata;
  for (const Config& entry : entries.list()) {
    std::vector<std::string>& texts = metadata[read_text(entry.at(0))];
    for (std::size_t i = 1; i < entry.list().size(); ++i) texts.push_back(read_text(entry.at(i)));
  }
  return metadata;
}

void bookmark_fields(Fields& f, Bookmark& bookmark) {
  f("epoch", bookmark.epoch);
  f("batch", bookmark.batch);
  f("batch_size", bookmark.batch_size);
  f("batches", bookmark.batches);
  require(bookmark.epoch >= 0 && bookmark.batch >= 0, "the bookmark cannot be negative");
}

}  // namespace

Config write_extra_state(const ModelImpl& model, const std::vector<Place>& places) {
  Config::List trainable, sparse;
  for (const Variable& variable : variables_in(places)) {
    if (weight_of(variable).is_sparse) sparse.emplace_back(std::ssize(trainable));
    trainable.emplace_back(variable.trainable());
  }
  Config extra;
  extra["format_version"] = format_version;
  extra["seed"] = std::bit_cast<Index>(model.training.draws.seed);
  extra["steps"] = model.training.draws.steps;
  extra["extra_draws"] = model.training.draws.extra_runs.load();
  extra["began_in_format_1"] = model.training.draws.began_in_format_1;
  extra["bookmark"] = write_fields(model.training.bookmark, bookmark_fields);
  extra["metadata"] = write_metadata(model.metadata);
  extra["trainable"] = std::move(trainable);
  if (!sparse.empty()) extra["sparse"] = std::move(sparse);
  return extra;
}

void read_extra_state(ModelImpl& model, const std::vector<Place>& places, const Config& extra) {
  model.training.draws.seed = std::bit_cast<std::uint64_t>(extra.at("seed").integer());
  model.training.draws.steps = read_as<std::uint64_t>(extra.at("steps"));
  model.training.draws.extra_runs = read_as<std::uint64_t>(extra.at("extra_draws"));
  model.training.draws.began_in_format_1 =
      extra.at("format_version") == 1 || read_as(extra.get("began_in_format_1"), false);
  model.training.bookmark = read_fields<Bookmark>(extra.get("bookmark"), bookmark_fields);
  if (!extra.get("metadata").is_null()) model.metadata = read_metadata(extra.at("metadata"));
  const std::vector<Variable> variables = variables_in(places);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const bool trainable = extra.at("trainable").at(i).flag();
    if (trainable != variables[i].trainable()) variables[i].set_trainable(trainable);
  }
  for (const std::size_t position : read_as<std::vector<std::size_t>>(extra.get("sparse"))) {
    require(position < variables.size(), "there is no weight {} to be sparse", position);
    make_sparse(variables[position]);
  }
}

}  // namespace switchyard::detail
