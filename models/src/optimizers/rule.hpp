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
  double initial_value = 0;
  // The file has this many first slots weight by weight. Each other one then follows for all
  // weights.
  int interleaved = 0;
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
  // Throws on bad settings.
  virtual void check() const = 0;
  virtual Slots slots() const = 0;
  // If so, a gradient whose square overflows is refused.
  virtual bool squares_gradients() const = 0;
  // Update::rate for a weight's step number `step`, from 1.
  virtual double rate_at(double learning_rate, Index /*step*/) const { return learning_rate; }
  virtual void update_vectors(const Update& update) const = 0;
  virtual void update_scalars(const Update& update) const = 0;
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

}  // namespace switchyard::detail
