#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <switchyard/initializers.hpp>
#include <vector>

namespace switchyard {

/// A number, or a schedule over the optimizer's steps from the functions below.
class LearningRate {
 public:
  LearningRate(double rate) : rate_(rate) {}

  bool is_schedule() const { return schedule_ != nullptr; }
  /// The rate of the step that follows `steps` earlier ones.
  double operator()(std::int64_t steps) const;

 private:
  friend struct detail::Codec<LearningRate>;
  struct Schedule;

  double rate_;
  std::shared_ptr<const Schedule> schedule_;
};

/// Keras's schedules. Each throws on settings that make no sense, such as no `decay_steps`.
namespace schedules {

struct DecayOptions {
  double initial_learning_rate = 0;
  std::int64_t decay_steps = 0;
  double decay_rate = 0;
  bool staircase = false;
};
struct PolynomialDecayOptions {
  double initial_learning_rate = 0;
  std::int64_t decay_steps = 0;
  double end_learning_rate = 1e-4;
  double power = 1;
  bool cycle = false;
};
struct CosineDecayOptions {
  double initial_learning_rate = 0;
  std::int64_t decay_steps = 0;
  double alpha = 0;
  std::optional<double> warmup_target{};
  std::int64_t warmup_steps = 0;
};
struct CosineDecayRestartsOptions {
  double initial_learning_rate = 0;
  std::int64_t first_decay_steps = 0;
  double t_mul = 2;
  double m_mul = 1;
  double alpha = 0;
};

LearningRate ExponentialDecay(const DecayOptions& options);
LearningRate InverseTimeDecay(const DecayOptions& options);
LearningRate PolynomialDecay(const PolynomialDecayOptions& options);
LearningRate CosineDecay(const CosineDecayOptions& options);
LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options);
/// `values[i]` holds up to and including step `boundaries[i]`; the last value holds afterwards.
LearningRate PiecewiseConstantDecay(const std::vector<double>& boundaries,
                                    const std::vector<double>& values);

}  // namespace schedules
}  // namespace switchyard
