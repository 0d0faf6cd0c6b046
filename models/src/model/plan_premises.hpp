#pragma once

#include "graph/leaves.hpp"
#include "model/model_impl.hpp"

namespace switchyard::detail {

// All that a plan took as given and a user can change. The plan is good while these hold.
class PlanPremises {
 public:
  // The model's graph, and which of its layers run as in inference because they are frozen.
  explicit PlanPremises(ModelImpl& model);

  // The same for the layers and models that a user's loss or metric calls.
  void add_layers_of_objective(const Function& scoring);
  // Which of these are trainable.
  void add_weights(const std::vector<Variable>& weights);

  // Compares the flags only if some flag in the process has been set since the last call.
  bool hold();

 private:
  void add_revision(const ModelImpl& model);
  void add_layer(const Layer& layer);

  std::uint64_t checked_version_ = trainable_version();
  std::vector<std::pair<std::shared_ptr<const std::uint64_t>, std::uint64_t>> revisions_;
  std::vector<std::pair<Layer, bool>> layers_;
  std::vector<std::pair<Variable, bool>> weights_;
};

}  // namespace switchyard::detail
