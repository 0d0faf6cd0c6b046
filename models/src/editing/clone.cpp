// A clone is made as a saved model is loaded, but draws its weights.
#include <limits>

#include "files/constants.hpp"
#include "files/extra.hpp"
#include "files/json.hpp"
#include "files/reader.hpp"
#include "files/writer.hpp"
#include "graph/leaves.hpp"

namespace switchyard {
namespace detail {
namespace {

// Limits guard against files, and this configuration is our own.
constexpr Index plenty = std::numeric_limits<Index>::max() / 4;
constexpr LoadLimits no_limits{plenty, plenty, LoadLimits().max_nesting, plenty, plenty};

Config as_read(Config config) {
  const std::vector<Array> constants = extract_constants(config);
  config = parse_json(to_json(config), no_limits);
  insert_constants(config, constants);
  return config;
}

// A built-in layer has drawn its own weights. Those of a recording are still zeros.
void start_weights(const Place& original, const Place& copy) {
  if (makes_own_weights(copy.layer)) return;
  const auto& listed = state_of(original.layer).initializers;
  const TensorMap<Initializer> initializers(listed.begin(), listed.end());
  for (std::size_t i = 0; i < copy.variables.size(); ++i) {
    const Variable &old = original.variables.at(i), &weight = copy.variables[i];
    const auto found = initializers.find(old);
    if (found == initializers.end()) {
      weight.assign(weight_of(old).value);
      continue;
    }
    weight.assign(found->second(dims_of(old).to_shape(), old.dtype()));
    state_of(copy.layer).initializers.emplace_back(weight, found->second);
  }
}

// A file may order layers otherwise, but set_weights must take what get_weights gives.
void order_alike(const std::vector<Place>& originals, const std::vector<Place>& copies) {
  std::unordered_map<const LayerImpl*, Layer> copy_of;
  for (std::size_t i = 0; i < copies.size(); ++i)
    copy_of[identity(originals[i].layer)] = copies[i].layer;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    Children wanted;
    for (const LayerState::Child& child : state_of(originals[i].layer).children) {
      if (const auto found = copy_of.find(identity(child.layer)); found != copy_of.end())
        wanted.push_back({child.slot, found->second});
    }
    reorder(state_of(copies[i].layer).children, wanted);
  }
}

Model clone(const Model& model) {
  LayerWriter writer(model);
  const Config config = as_read(writer.write(model));
  const LoadOptions options{.limits = no_limits};
  LayerReader reader(options,
                     {.weight_bytes = plenty, .keeps_batch_size = true, .draws_weights = true});
  Model copy = reader.read_model(config);

  const std::vector<Place> originals = places_of(model, writer.survey().folders());
  const std::vector<Place> copies = places_of(copy, reader.folders());
  require(copies.size() == originals.size(), "its copy has {} layers in place of {}", copies.size(),
          originals.size());
  for (std::size_t i = 0; i < copies.size(); ++i) start_weights(originals[i], copies[i]);
  order_alike(originals, copies);

  // The flags and the metadata are the original's, and the progress of training is not.
  Config extra = write_extra_state(impl_of(model), originals);
  const Config fresh = write_extra_state(impl_of(copy), {});
  for (const char* key : {"seed", "steps", "extra_draws", "bookmark"}) extra[key] = fresh.at(key);
  read_extra_state(impl_of(copy), copies, extra);
  return copy;
}

}  // namespace
}  // namespace detail

Model clone_model(const Model& model) {
  return detail::in_context(fmt::format("cannot clone \"{}\"", model.name()),
                            [&] { return detail::clone(model); });
}

}  // namespace switchyard
