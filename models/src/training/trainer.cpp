#include "training/trainer.hpp"

#include "model/functional.hpp"

namespace switchyard {
namespace detail {
namespace {

void check_loaded(const std::string& refusal, std::string_view part) {
  require(refusal.empty(), "the {} of the model's file could not be restored ({}): call compile",
          part, refusal);
}

void check_settings(const Layer& layer) {
  const std::shared_ptr<const Config>& lacking = state_of(layer).lacking_settings;
  if (lacking == nullptr) return;
  const auto& [key, value] = *lacking->dict().begin();
  require(!layer.trainable() && key != "activity_regularizer",
          "{} has {} = {}, which is not supported; to train without it, load the model with "
          "compile = false",
          describe(layer), key, value);
}

}  // namespace

Trainer& trainer_of(const ModelImpl& model) {
  require(model.training.trainer != nullptr,
          "model \"{}\" has no loss or optimizer: call compile first",
          LayerAccess::state(model).name);
  return *model.training.trainer;
}

const Objective& Trainer::objective(ModelImpl& model) {
  check_loaded(objective_refusal, "losses and metrics");
  if (!objective_ || objective_revision_ != *model.revision()) {
    objective_ = Objective(options, model.graph().output_names);
    if (output_keys.size() == objective_->heads.size()) {
      for (std::size_t i = 0; i < output_keys.size(); ++i)
        objective_->heads[i].name = output_keys[i];
    }
    objective_revision_ = *model.revision();
  }
  return *objective_;
}

OptimizerState& Trainer::optimizer() const {
  check_loaded(optimizer_refusal, "optimizer");
  return OptimizerState::of(options.optimizer);
}

std::shared_ptr<Scorer> Trainer::scorer_for(const Model& model, const Signature& signature) {
  for (const auto& scorer : scorers_) {
    if (scorer->signature() == signature && scorer->is_current()) return scorer;
  }
  visit_layers(model, check_settings);
  std::erase_if(scorers_, [](const auto& scorer) { return !scorer->is_current(); });
  constexpr std::size_t most_kept = 8;
  if (scorers_.size() == most_kept) scorers_.pop_front();
  return scorers_.emplace_back(std::make_shared<Scorer>(
      model, objective(impl_of(model)), OptimizerState::of(options.optimizer), signature));
}

}  // namespace detail

using namespace detail;

void Model::compile(CompileOptions options) const {
  ModelImpl& model = impl_of(*this);
  auto trainer = std::make_shared<Trainer>(std::move(options));
  // A Sequential may not have its last layer yet.
  if (layer_as<FunctionalImpl>(*this) != nullptr) trainer->objective(model);
  model.training.trainer = std::move(trainer);
}

Optimizer Model::optimizer() const {
  const Trainer& trainer = trainer_of(impl_of(*this));
  check_loaded(trainer.optimizer_refusal, "optimizer");
  return trainer.options.optimizer;
}

}  // namespace switchyard
