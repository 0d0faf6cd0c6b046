#include <switchyard/settings.hpp>

#include "compiler/compile.hpp"
#include "feeding/batches.hpp"
#include "inference/joining.hpp"
#include "inference/pieces.hpp"
#include "inference/routes.hpp"
#include "model/plan_premises.hpp"
#include "model/updates.hpp"
#include "ops/effects.hpp"

namespace switchyard {
namespace detail {

// A model's plans for prediction, each with the executors that no caller is using.
class PredictionPlans {
 public:
  struct Program {
    std::shared_ptr<const Plan> plan;
    std::vector<std::unique_ptr<Executor>> idle;
    bool is_stateful = false;
  };

  explicit PredictionPlans(ModelImpl& model) : premises(model) {}

  PlanPremises premises;
  std::mutex mutex;
  std::array<Program, 2> programs;  // By the training flag.
  std::mutex state_mutex;           // Stateful runs take turns.
};

namespace {

std::shared_ptr<PredictionPlans> current_plans(ModelImpl& model) {
  const std::scoped_lock lock(model.prediction.mutex);
  std::shared_ptr<PredictionPlans>& plans = model.prediction.plans;
  if (!plans || !plans->premises.hold()) plans = std::make_shared<PredictionPlans>(model);
  return plans;
}

// The sole use of an executor, for one call.
class Lease {
 public:
  Lease(ModelImpl& model, const ModelGraph& graph, bool training)
      : plans_(current_plans(model)), program_(plans_->programs[training ? 1 : 0]) {
    {
      const std::scoped_lock lock(plans_->mutex);
      if (!program_.plan) {
        program_.plan =
            compile(graph.without_masks(),
                    {.training = training, .keeps_added_losses = false, .threads = num_threads()});
        program_.is_stateful = !state_variables(program_.plan->graph).empty();
      }
      if (!program_.idle.empty()) {
        executor_ = std::move(program_.idle.back());
        program_.idle.pop_back();
      }
    }
    if (!executor_ || executor_->threads().count() != num_threads())
      executor_ = std::make_unique<Executor>(program_.plan, num_threads());
    if (program_.is_stateful) turn_ = std::unique_lock(plans_->state_mutex);
  }
  ~Lease() {
    const std::scoped_lock lock(plans_->mutex);
    program_.idle.push_back(std::move(executor_));
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  Executor& executor() const { return *executor_; }
  bool is_stateful() const { return program_.is_stateful; }

 private:
  std::shared_ptr<PredictionPlans> plans_;
  PredictionPlans::Program& program_;
  std::unique_ptr<Executor> executor_;
  std::unique_lock<std::mutex> turn_;
};

Outputs run_prediction(const Model& handle, const Feed& x, std::optional<Index> batch_size,
                       const PredictOptions& options, bool moves_statistics = false) {
  ModelImpl& model = impl_of(handle);
  const ModelGraph& graph = model.graph_for(x);
  Batches batches(graph, x, batch_size);
  const Lease lease(model, graph, options.training);
  Executor& executor = lease.executor();
  const Function& lowered = executor.plan().graph;
  if (options.routes != nullptr) executor.clear_route_counts();

  std::optional<PieceRunner> stream;
  if (options.stream_steps != 0) stream.emplace(graph, x, options);

  std::vector<Array> arrays;
  std::vector<Joiner> joiners = joiners_for(graph, batches, lowered, options.training);
  for (Index batch = 0; batch < batches.count(); ++batch) {
    const LoadedBatch loaded = batches.load(batches.rows_of(batch), executor.threads());
    const std::vector<Array> streamed =
        stream ? stream->run(loaded, model.training.draws) : std::vector<Array>();
    const RunOptions run = loaded.bind(executor, model.training.draws.next_for_extra_run());
    const Effects* effects = nullptr;
    if (lease.is_stateful() || moves_statistics) {
      effects = &executor.run_with_effects(run);
    } else if (!stream) {
      executor.run(run);
    }
    for (std::size_t i = 0; i < lowered.results.size(); ++i) {
      const Value result = stream ? borrow_value(streamed[i]) : executor.result(i);
      if (joiners.empty()) {
        arrays.push_back(borrow_array(result).copy());
      } else {
        joiners[i].add(result, run.rows, batches.count() - batch);
      }
    }
    if (moves_statistics) {
      const std::string fault = fault_in_updates(*effects);
      require(fault.empty(), "{}, so nothing was changed; look for NaN or infinity in the data",
              fault);
    }
    if (effects != nullptr) apply_updates(*effects, moves_statistics);
  }
  for (const Joiner& joiner : joiners) arrays.push_back(joiner.finish());
  if (options.routes != nullptr) add_route_counts(executor, *options.routes = {});
  return Access::make<Outputs>(std::move(arrays), graph.output_names);
}

}  // namespace
}  // namespace detail

Outputs Model::predict(const Feed& x, const PredictOptions& options) const {
  return detail::run_prediction(*this, x, options.batch_size, options);
}

Outputs Model::predict_on_batch(const Feed& x) const {
  return detail::run_prediction(*this, x, std::nullopt, {});
}

void Model::update_statistics(const Feed& x) const {
  detail::run_prediction(*this, x, std::nullopt, {.training = true}, true);
}

}  // namespace switchyard
