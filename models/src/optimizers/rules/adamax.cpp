#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/adamax.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void adamax(const optimizers::MomentOptions& options, const AnyUpdate& update) {
  constexpr int first_moment = 0;
  constexpr int fading_peak = 1;
  const auto rate = update.rate();
  const auto beta_1 = update.momentum(options.beta_1);
  const auto beta_2 = update.constant(options.beta_2);
  const auto epsilon = update.constant(options.epsilon);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto mean = at.average(first_moment, gradient, beta_1);
    const auto peak = at.keep(fading_peak, at.max(beta_2 * at.slot(fading_peak), at.abs(gradient)));
    return rate * mean / (peak + epsilon);
  });
}

void tuned_adamax(const optimizers::MomentOptions& options, const Update& update) {
  adamax(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_adamax);

class AdamaxRule : public UpdateRule {
 public:
  explicit AdamaxRule(optimizers::MomentOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("beta_1", options_.beta_1);
    f("beta_2", options_.beta_2);
    f("epsilon", options_.epsilon);
  }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_betas(options_.beta_1, options_.beta_2);
  }
  Slots slots() const override { return {.count = 2, .interleaved = 2}; }
  bool squares_gradients() const override { return false; }
  StepFactors factors_at(double learning_rate, Index step) const override {
    return {learning_rate / (1 - std::pow(options_.beta_1, static_cast<double>(step)))};
  }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_adamax)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(adamax)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::MomentOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Adamax(const MomentOptions& options) {
  return detail::make_optimizer<detail::AdamaxRule>("Adamax", options);
}

}  // namespace switchyard
#endif
