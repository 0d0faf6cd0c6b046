#include "training/warnings.hpp"

#include "io/terminal.hpp"
#include "preprocessing/adaptable.hpp"

namespace switchyard::detail {
namespace {

void warn(const std::string& what, std::vector<std::string> names, const char* advice) {
  constexpr std::size_t most_named = 8;
  if (const std::size_t count = names.size(); count > most_named) {
    names.resize(most_named);
    names.push_back(fmt::format("and {} more", count - most_named));
  }
  log_warning(fmt::format("{}: {}. {}", what, join(names), advice));
}

}  // namespace

void warn_of_weights(Trainer& trainer, const Scorer& scorer) {
  if (scorer.has_trainable_weights() && scorer.unreachable_weights().empty()) return;
  if (std::exchange(trainer.has_warned_of_weights, true)) return;
  if (!scorer.has_trainable_weights()) log_warning("the model has no trainable weights");
  std::vector<std::string> names;
  for (const Variable& weight : scorer.unreachable_weights()) names.push_back(weight.name());
  if (names.empty()) return;
  warn("no route gives these weights a gradient", names,
       "A gate that is read only through argmax cannot learn; see MixtureOfExperts.");
}

void warn_of_unadapted_layers(Trainer& trainer, const Model& model) {
  if (std::exchange(trainer.has_warned_of_adapting, true)) return;
  std::vector<std::string> names;
  visit_layers(model, [&](const Layer& layer) {
    const auto* adaptable = layer_as<Adaptable>(layer);
    if (adaptable != nullptr && adaptable->runs_unadapted() && adaptable->was_never_adapted())
      names.push_back(describe(layer));
  });
  if (names.empty()) return;
  warn("these layers were never adapted, so they change nothing", names,
       "Call adapt, or give --adapt.");
}

void warn_of_branches(Trainer& trainer, const RouteCounts& counts) {
  std::vector<std::string> names;
  for (const auto& [name, branches] : counts) {
    for (const auto& [branch, rows] : branches) {
      if (rows == 0) names.push_back(fmt::format("branch {} of \"{}\"", branch, name));
    }
  }
  if (names.empty() || std::exchange(trainer.has_warned_of_branches, true)) return;
  warn("these branches got no rows in a whole epoch", names, "They stay as they were.");
}

}  // namespace switchyard::detail
