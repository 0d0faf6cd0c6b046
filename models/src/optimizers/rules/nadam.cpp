#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/nadam.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void nadam(const optimizers::MomentOptions& options, const AnyUpdate& update) {
  constexpr int first_moment = 0;
  constexpr int second_moment = 1;
  const auto rate = update.rate();
  const auto gradient_rate = update.constant(update.factors().gradient_rate);
  const auto root_scale = update.constant(std::sqrt(update.factors().square_scale));
  const auto beta_1 = update.momentum(options.beta_1);
  const auto beta_2 = update.momentum(options.beta_2);
  const auto epsilon = update.constant(options.epsilon);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto mean = at.average(first_moment, gradient, beta_1);
    const auto square = at.average(second_moment, gradient * gradient, beta_2);
    return at.plus_product(rate * mean, gradient_rate, gradient) /
           at.plus_product(epsilon, root_scale, at.sqrt(square));
  });
}

void tuned_nadam(const optimizers::MomentOptions& options, const Update& update) {
  nadam(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_nadam);

class NadamRule : public UpdateRule {
 public:
  explicit NadamRule(optimizers::MomentOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("beta_1", options_.beta_1);
    f("beta_2", options_.beta_2);
    f("epsilon", options_.epsilon);
  }
  void legacy_fields(Fields& f) override { f.unless_default("schedule_decay", pace_, 1.0); }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_not_negative("schedule_decay", pace_);
    check_betas(options_.beta_1, options_.beta_2);
  }
  Slots slots() const override { return {.count = 2, .interleaved = 2}; }
  bool squares_gradients() const override { return true; }
  std::optional<double> saved_number(Index steps) const override { return product_up_to(steps); }
  StepFactors factors_at(double learning_rate, Index step) const override {
    const auto count = static_cast<double>(step);
    const double product = product_up_to(step);
    const double next = momentum_at(count + 1);
    return {.rate = learning_rate * next / (1 - product * next),
            .gradient_rate = learning_rate * (1 - momentum_at(count)) / (1 - product),
            .square_scale = 1 / (1 - std::pow(options_.beta_2, count))};
  }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_nadam)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(nadam)(options_, ScalarUpdate(update));
  }

 private:
  // The momentum starts at half of beta_1, and what it lacks shrinks by this in each step.
  double shrinkage() const { return std::pow(0.96, pace_); }
  double momentum_at(double step) const {
    return options_.beta_1 * (1 - std::pow(shrinkage(), step) / 2);
  }
  // Of the momenta so far. It is worked out afresh, since each weight and row has its own count.
  double product_up_to(Index steps) const {
    constexpr double negligible = 1e-17;
    const double kept = shrinkage();
    double product = std::pow(options_.beta_1, static_cast<double>(steps));
    double lack = 0.5;
    for (Index i = 0; i < steps && lack > negligible && product > negligible; ++i) {
      lack *= kept;
      product *= 1 - lack;
    }
    return product;
  }

  optimizers::MomentOptions options_;
  double pace_ = 1;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Nadam(const MomentOptions& options) {
  return detail::make_optimizer<detail::NadamRule>("Nadam", options);
}

}  // namespace switchyard
#endif
