#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/lamb.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// The first pass only advances the two moments, and lets the weight decay.
template <class AnyUpdate>
void lamb_moments(const optimizers::MomentOptions& options, const AnyUpdate& update) {
  const auto beta_1 = update.momentum(options.beta_1);
  const auto beta_2 = update.momentum(options.beta_2);
  const auto no_step = update.constant(0);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    at.average(0, gradient, beta_1);
    at.average(1, gradient * gradient, beta_2);
    return no_step;
  });
}

// Adam's direction, at the length of the weight.
template <class AnyUpdate>
void lamb_step(const optimizers::MomentOptions& options, const AnyUpdate& update) {
  const StepFactors& factors = update.factors();
  const auto mean_scale = update.constant(factors.mean_scale);
  const auto root_scale = update.constant(std::sqrt(factors.square_scale));
  const auto epsilon = update.constant(options.epsilon);
  const auto direction = [=](auto at) HWY_ATTR __attribute__((always_inline)) {
    return mean_scale * at.slot(0) / at.plus_product(epsilon, root_scale, at.sqrt(at.slot(1)));
  };
  const double length = update.norm_of(direction);
  const double size =
      update.norm_of([](auto at) HWY_ATTR __attribute__((always_inline)) { return at.weight; });
  const auto rate = update.constant(factors.rate * (size > 0 && length > 0 ? size / length : 1));
  update.subtract([=](auto at) HWY_ATTR
                  __attribute__((always_inline)) { return rate * direction(at); });
}

void tuned_lamb(const optimizers::MomentOptions& options, const Update& update) {
  lamb_moments(options, VectorUpdate(update));
}

void tuned_lamb_step(const optimizers::MomentOptions& options, const Update& update) {
  lamb_step(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_lamb);
HWY_EXPORT(tuned_lamb_step);

class LambRule : public UpdateRule {
 public:
  explicit LambRule(optimizers::MomentOptions options) : options_(std::move(options)) {}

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
  bool squares_gradients() const override { return true; }
  StepFactors factors_at(double learning_rate, Index step) const override {
    const auto count = static_cast<double>(step);
    return {.rate = learning_rate,
            .mean_scale = 1 / (1 - std::pow(options_.beta_1, count)),
            .square_scale = 1 / (1 - std::pow(options_.beta_2, count))};
  }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_lamb)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(lamb_moments)(options_, ScalarUpdate(update));
  }
  bool has_whole_pass() const override { return true; }
  void update_whole(const Update& update, bool in_vectors) const override {
    if (in_vectors) return HWY_DYNAMIC_DISPATCH(tuned_lamb_step)(options_, update);
    HWY_STATIC_DISPATCH(lamb_step)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::MomentOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Lamb(const MomentOptions& options) {
  return detail::make_optimizer<detail::LambRule>("Lamb", options);
}

}  // namespace switchyard
#endif
