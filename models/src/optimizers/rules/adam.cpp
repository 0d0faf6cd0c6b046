#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/adam.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void adam(const optimizers::AdamOptions& options, const AnyUpdate& update) {
  constexpr int first_moment = 0;
  constexpr int second_moment = 1;
  constexpr int largest_second_moment = 2;
  const auto rate = update.rate();
  const auto beta_1 = update.momentum(options.beta_1);
  const auto beta_2 = update.momentum(options.beta_2);
  const auto epsilon = update.constant(options.epsilon);
  const bool amsgrad = options.amsgrad;
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto mean = at.average(first_moment, gradient, beta_1);
    auto square = at.average(second_moment, gradient * gradient, beta_2);
    if (amsgrad)
      square = at.keep(largest_second_moment, at.max(square, at.slot(largest_second_moment)));
    return rate * mean / (at.sqrt(square) + epsilon);
  });
}

void tuned_adam(const optimizers::AdamOptions& options, const Update& update) {
  adam(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_adam);

class AdamRule : public UpdateRule {
 public:
  // AdamW differs only in its default weight decay.
  template <class Options>
  explicit AdamRule(const Options& options)
      : options_{.beta_1 = options.beta_1,
                 .beta_2 = options.beta_2,
                 .epsilon = options.epsilon,
                 .amsgrad = options.amsgrad} {}

  void fields(Fields& f) override {
    f("epsilon", options_.epsilon);
    f("beta_1", options_.beta_1);
    f("beta_2", options_.beta_2);
    f("amsgrad", options_.amsgrad);
  }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_betas(options_.beta_1, options_.beta_2);
  }
  Slots slots() const override {
    const int maxima = options_.amsgrad ? 1 : 0;
    return {.count = 2 + maxima, .interleaved = 2, .legacy_placeholders = 1 - maxima};
  }
  bool squares_gradients() const override { return true; }
  // Corrects for the moments having started at zero.
  StepFactors factors_at(double learning_rate, Index step) const override {
    const auto power = static_cast<double>(step);
    return {learning_rate * std::sqrt(1 - std::pow(options_.beta_2, power)) /
            (1 - std::pow(options_.beta_1, power))};
  }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_adam)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(adam)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::AdamOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Adam(const AdamOptions& options) {
  return detail::make_optimizer<detail::AdamRule>("Adam", options);
}

Optimizer optimizers::AdamW(const AdamWOptions& options) {
  return detail::make_optimizer<detail::AdamRule>("AdamW", options);
}

}  // namespace switchyard
#endif
