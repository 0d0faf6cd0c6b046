#include "training/step.hpp"

#include <cmath>

#include "model/updates.hpp"

namespace switchyard::detail {
namespace {

std::string try_to_update(OptimizerState& optimizer, const Outcome& outcome, Threads& threads) {
  if (!std::isfinite(outcome.loss))
    return std::isnan(outcome.loss) ? "the loss is NaN" : "the loss is infinite";
  if (!outcome.fault.empty()) return outcome.fault;
  return optimizer.try_apply(outcome.gradients, threads);
}

}  // namespace

std::string take_step(ModelImpl& model, const Share& share, Index total_rows, bool training,
                      Exchange& exchange, Totals& totals) {
  Scorer* scorer = share.examples != nullptr ? share.examples->scorer().get() : nullptr;
  Threads& threads = scorer != nullptr ? scorer->executor().threads() : Threads::serial();
  Trainer& trainer = trainer_of(model);
  Draws& draws = model.training.draws;
  Outcome& outcome = trainer.outcome;
  outcome.clear();
  if (scorer != nullptr) {
    LoadedBatch batch = share.examples->batches().load(share.rows, threads);
    if (share.rows.count != total_rows)
      batch.row_share = static_cast<double>(share.rows.count) / static_cast<double>(total_rows);
    const int rank = exchange.rank();
    scorer->run(batch, training ? draws.for_training(rank) : draws.next_for_evaluation(rank),
                outcome);
    if (training) outcome.fault = fault_in_updates(outcome.effects);
  }
  exchange.merge(outcome, share.rows.count, training);
  trainer.penalties.add_to(outcome, training);
  if (scorer != nullptr)
    totals.add(scorer->layout(), scorer->executor(), outcome, share.rows.count, total_rows);

  if (training) {
    std::string refusal = try_to_update(trainer.optimizer(), outcome, threads);
    if (!refusal.empty()) return refusal;
    draws.count_training_step();
  }
  apply_updates(outcome.effects, training);
  if (training) exchange.average_statistics();
  return {};
}

void fail_step(const std::string& refusal, std::string_view place) {
  fail(
      "{} {}, so the step was not applied; look for NaN or infinity in the data, or lower the "
      "learning rate",
      refusal, place);
}

}  // namespace switchyard::detail
