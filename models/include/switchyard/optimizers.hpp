#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/logs.hpp>
#include <switchyard/schedules.hpp>
#include <switchyard/variable.hpp>
#include <utility>
#include <vector>

namespace switchyard {

namespace detail {
class OptimizerState;
}  // namespace detail

/// The gradients that are present. A weight of a branch that did not run has none.
class Gradients {
 public:
  bool contains(const Variable& weight) const;
  /// Throws if the weight has no gradient.
  const Array& at(const Variable& weight) const;
  /// Adds or replaces one. Throws unless it has the shape of the weight, or of the one it replaces.
  void set(const Variable& weight, const Array& gradient);

  /// The gradient of a sparse table holds only some rows. These are their ids, as ascending int64.
  /// Nothing for a gradient that has the weight's shape because all of it was read.
  std::optional<Array> row_ids(const Variable& weight) const;
  /// Adds or replaces such a gradient: (n,) ids and (n, width) rows. Rows of one id are summed.
  void set_rows(const Variable& table, const Array& ids, const Array& rows);

  /// From `Model::gradients`: the loss and the metrics of that batch.
  const Logs& logs() const { return logs_; }

  std::size_t size() const { return entries_.size(); }
  /// Pairs of a Variable and an Array.
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  friend class Model;
  friend class Optimizer;
  std::vector<std::pair<Variable, Array>> entries_, row_ids_;
  Logs logs_;
};

/// A shared handle to an update rule and its state. Weights without a gradient are left alone, with
/// their slots; each weight has its own step count, and schedules count the calls of `apply`.
class Optimizer {
 public:
  /// One of the functions below, by a name such as "adam", with the defaults.
  Optimizer(const char* name) : Optimizer(std::string(name)) {}
  Optimizer(const std::string& name);

  /// One step: clipping, weight decay, the update and constraints. Throws, and changes nothing, if
  /// a gradient is not finite.
  void apply(const Gradients& gradients) const;
  /// The updates so far. With gradient accumulation, several calls make one.
  std::int64_t iterations() const;
  /// The rate of the next step.
  double learning_rate() const;
  /// Throws if the rate is a schedule.
  void set_learning_rate(double rate) const;

 private:
  friend class detail::OptimizerState;
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::OptimizerState> state_;
};

namespace optimizers {

// The options that end every list, as in Keras. At most one kind of clipping may be set.
#define SWITCHYARD_COMMON_OPTIMIZER_OPTIONS              \
  std::optional<double> clipnorm{};                      \
  std::optional<double> clipvalue{};                     \
  std::optional<double> global_clipnorm{};               \
  bool use_ema = false;                                  \
  double ema_momentum = 0.99;                            \
  std::optional<std::int64_t> ema_overwrite_frequency{}; \
  std::optional<std::int64_t> gradient_accumulation_steps {}

struct SGDOptions {
  LearningRate learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct RMSpropOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct AdamWOptions {
  LearningRate learning_rate = 0.001;
  double weight_decay = 0.004;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct AdagradOptions {
  LearningRate learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct AdadeltaOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct MomentOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct LionOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.99;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};
struct FtrlOptions {
  LearningRate learning_rate = 0.001;
  double learning_rate_power = -0.5;
  double initial_accumulator_value = 0.1;
  double l1_regularization_strength = 0;
  double l2_regularization_strength = 0;
  double l2_shrinkage_regularization_strength = 0;
  double beta = 0;
  std::optional<double> weight_decay{};
  SWITCHYARD_COMMON_OPTIMIZER_OPTIONS;
};

#undef SWITCHYARD_COMMON_OPTIMIZER_OPTIONS

Optimizer SGD(const SGDOptions& options = {});
Optimizer RMSprop(const RMSpropOptions& options = {});
Optimizer Adam(const AdamOptions& options = {});
Optimizer AdamW(const AdamWOptions& options = {});
Optimizer Adagrad(const AdagradOptions& options = {});
Optimizer Adadelta(const AdadeltaOptions& options = {});
Optimizer Adamax(const MomentOptions& options = {});
Optimizer Nadam(const MomentOptions& options = {});
/// Scales the step of each weight, or of each row of a sparse table, to its norm.
Optimizer Lamb(const MomentOptions& options = {});
Optimizer Lion(const LionOptions& options = {});
Optimizer Ftrl(const FtrlOptions& options = {});

}  // namespace optimizers
}  // namespace switchyard
