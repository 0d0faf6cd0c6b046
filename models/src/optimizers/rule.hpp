#pragma once
// What defines an optimizer. Each file in rules/ is one.

#include <memory>
#include <switchyard/optimizers.hpp>

#include "config/fields.hpp"
#include "optimizers/update.hpp"

namespace switchyard::detail {

// The arrays that a rule keeps beside each weight, numbered in the order of Keras's file.
struct Slots {
  int count = 0;
  double initial_value = 0;  // Of the first. The others start at zero.
  // The file has this many first slots weight by weight. Each other one then follows for all
  // weights.
  int interleaved = 0;
  int legacy_interleaved = 0;  // Likewise, for the older optimizers of Keras 2.
  // For each weight, placeholders that the oldest Keras wrote after all slots.
  int legacy_placeholders = 0;
};

// The part of an optimizer that is its own. Clipping, weight decay, averaging and accumulation are
// common to all.
class UpdateRule {
 public:
  UpdateRule() = default;
  UpdateRule(const UpdateRule&) = delete;
  UpdateRule& operator=(const UpdateRule&) = delete;
  virtual ~UpdateRule() = default;

  // Its own settings, by their names in Keras. Both writes and reads.
  virtual void fields(Fields& f) = 0;
  // Likewise those that only the older optimizers of Keras 2 had, which Keras 3 would refuse.
  virtual void legacy_fields(Fields& /*f*/) {}
  // Throws on bad settings.
  virtual void check() const = 0;
  virtual Slots slots() const = 0;
  // If so, a gradient whose square overflows is refused.
  virtual bool squares_gradients() const = 0;
  // A number that Keras's file holds beside the slots, although it follows from the step count.
  virtual std::optional<double> saved_number(Index /*steps*/) const { return {}; }
  // For a weight's step number `step`, from 1.
  virtual StepFactors factors_at(double learning_rate, Index /*step*/) const {
    return {learning_rate};
  }
  virtual void update_vectors(const Update& update) const = 0;
  virtual void update_scalars(const Update& update) const = 0;
  // Those two get any part of a weight. If a step depends on all of it, this gets the whole weight
  // afterwards, or one row of a sparse table.
  virtual bool has_whole_pass() const { return false; }
  virtual void update_whole(const Update& /*update*/, bool /*in_vectors*/) const {}
};

struct OptimizerSettings {
  // Whether a gradient is read more than once, so that it cannot stay in factors.
  bool needs_whole_gradients() const {
    return clipnorm || global_clipnorm || gradient_accumulation_steps;
  }

  std::string class_name;
  std::shared_ptr<UpdateRule> rule;
  LearningRate learning_rate;
  std::optional<double> weight_decay, clipnorm, clipvalue, global_clipnorm;
  bool use_ema;
  double ema_momentum;
  std::optional<Index> ema_overwrite_frequency, gradient_accumulation_steps;
  // While gradients accumulate, the schedule, the averages and the constraints wait for the update.
  // Only for resuming files that were trained so.
  bool waits_for_updates = false;
};

// Throws on bad settings.
Optimizer make_optimizer(OptimizerSettings settings);

// From the public options, which the rule also gets.
template <class Rule, class Options>
Optimizer make_optimizer(const char* class_name, const Options& options) {
  return make_optimizer({class_name, std::make_shared<Rule>(options), options.learning_rate,
                         options.weight_decay, options.clipnorm, options.clipvalue,
                         options.global_clipnorm, options.use_ema, options.ema_momentum,
                         options.ema_overwrite_frequency, options.gradient_accumulation_steps});
}

// For UpdateRule::check.
void check_share(const char* name, double value);
void check_not_negative(const char* name, double value);
void check_betas(double beta_1, double beta_2);

}  // namespace switchyard::detail
