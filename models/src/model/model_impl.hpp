#pragma once

#include <mutex>
#include <switchyard/model.hpp>

#include "base/builtin.hpp"
#include "model/model_graph.hpp"
#include "model/training_state.hpp"

namespace switchyard::detail {

class PredictionPlans;

// What functional and sequential models share.
class ModelImpl : public BuiltinLayer {
 public:
  ModelImpl(const LayerOptions& options, std::uint64_t seed)
      : BuiltinLayer(options), training(seed) {}

  // Throws for a Sequential that has not met an input yet.
  virtual const ModelGraph& graph() = 0;
  // As graph(), but such a Sequential takes its shape from `x`.
  virtual const ModelGraph& graph_for(const Feed& /*x*/) { return graph(); }
  // Grows when the model gets another graph. It may be read after the model has gone.
  const std::shared_ptr<std::uint64_t>& revision() const { return revision_; }

  Metadata metadata;
  TrainingState training;
  struct {
    std::mutex mutex;  // Many threads may make the first predict at once.
    std::shared_ptr<PredictionPlans> plans;
  } prediction;

 protected:
  void count_revision() { ++*revision_; }

 private:
  std::shared_ptr<std::uint64_t> revision_ = std::make_shared<std::uint64_t>(0);
};

ModelImpl& impl_of(const Model& model);
// `layer` must be a model.
Model as_model(const Layer& layer);
// Throws unless `given`, the weights of `owner`, have the shapes and dtypes of `wanted`.
void check_alike(const std::vector<Variable>& wanted, const std::vector<Variable>& given,
                 const std::string& owner);

}  // namespace switchyard::detail
