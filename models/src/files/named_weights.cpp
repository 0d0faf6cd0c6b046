#include "files/named_weights.hpp"

#include "files/inner_layers.hpp"
#include "files/json.hpp"
#include "files/weight_conversion.hpp"
#include "io/terminal.hpp"

namespace switchyard::detail {
namespace {

std::string named_root(const Hdf5Reader& file) {
  return file.has("model_weights") ? "model_weights" : "";
}

std::vector<NamedGroup> groups_of(const std::vector<Place>& places, Hdf5Reader& file) {
  const std::string root = named_root(file);
  std::vector<NamedGroup> groups;
  for (const std::string& name : name_list(file, root, "layer_names")) {
    const std::string path = fmt::format("{}/{}", root, name);
    std::vector<std::string> names = name_list(file, path, "weight_names");
    if (!names.empty()) groups.push_back({path, std::move(names)});
  }
  check_count(places[0].layer, places[0].variables.size(), 0, "its own group");
  std::size_t next = 0;
  for (std::size_t i = 1; i < places.size(); i = places[i].end) {
    const auto inside = std::span(places).subspan(i, places[i].end - i);
    if (std::ranges::all_of(inside, [](const Place& p) { return p.variables.empty(); })) continue;
    require(next < groups.size(), "the file has no weights for {}", describe(places[i].layer));
    groups[next++].places = inside;
  }
  if (next < groups.size())
    fail("the file has weights in {}, but the model has no such layer", groups[next].path);
  convert_weights(groups, root, places, file);
  for (const NamedGroup& group : groups)
    check_count(group.places[0].layer, variables_in(group.places).size(), group.names.size(),
                group.path);
  return groups;
}

std::vector<Variable> trainable_first(const NamedGroup& group) {
  std::vector<Variable> variables = variables_in(group.places);
  std::ranges::stable_partition(variables, &Variable::trainable);
  return variables;
}

void add_paths(const NamedGroup& group, const std::vector<Variable>& variables,
               WeightPaths& paths) {
  for (std::size_t i = 0; i < variables.size(); ++i)
    paths.emplace_back(variables[i], group.path + "/" + group.names[i]);
}

// The configurations of a model's layers. The oldest Sequential was a bare list.
const Config::List* layers_in(const Config& config) {
  const Config& layers = config.is_list() ? config : config.get("layers");
  return layers.is_list() ? &layers.list() : nullptr;
}

void rank_layers(const Config& config, LayerRanks& ranks) {
  const Config::List* layers = layers_in(config);
  if (layers == nullptr) return;
  for (const Config& layer : *layers) {
    const Config& inner = layer.get("config");
    if (inner.get("name").is_text()) ranks.emplace(inner.at("name").text(), ranks.size());
    rank_layers(inner, ranks);
  }
}

// By the name of each outermost layer. Empty for a file of weights alone.
std::map<std::string, LayerRanks> saved_orders(const Hdf5Reader& file) {
  std::map<std::string, LayerRanks> orders;
  const std::vector<std::string> texts = file.texts("", "model_config");
  const Config root = texts.empty() ? Config() : parse_json(texts[0], {});
  const Config::List* layers = layers_in(root.get("config"));
  if (layers == nullptr) return orders;
  for (const Config& layer : *layers) {
    const Config& inner = layer.get("config");
    if (inner.get("name").is_text()) rank_layers(inner, orders[inner.at("name").text()]);
  }
  return orders;
}

}  // namespace

bool has_named_groups(const Hdf5Reader& file) {
  return !name_list(file, named_root(file), "layer_names").empty();
}

WeightPaths find_named_weights(const std::vector<Place>& places, Hdf5Reader& file) {
  WeightPaths paths;
  for (const NamedGroup& group : groups_of(places, file))
    add_paths(group, trainable_first(group), paths);
  return paths;
}

WeightPaths match_named_weights(const std::vector<Place>& places, Hdf5Reader& file) {
  std::map<std::string, LayerRanks> orders = saved_orders(file);
  WeightPaths paths;
  for (const NamedGroup& group : groups_of(places, file)) {
    InnerMatch match =
        match_inner_layers(group, file, orders[group.path.substr(group.path.find('/') + 1)]);
    if (match.variables.empty()) match.variables = trainable_first(group);
    add_paths(group, match.variables, paths);
    if (!match.is_guess) continue;
    log_warning(fmt::format(
        "the order of the weights in {} depends on what was frozen, so their match with "
        "the layers inside {} is a guess. Give those the names that they have in the file",
        group.path, describe(group.places[0].layer)));
  }
  return paths;
}

}  // namespace switchyard::detail
