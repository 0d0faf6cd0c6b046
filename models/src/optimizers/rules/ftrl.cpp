#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/ftrl.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// `raise` takes a sum of squares to the power that divides the rate.
template <class AnyUpdate, class Raise>
void ftrl(const optimizers::FtrlOptions& options, const AnyUpdate& update, const Raise& raise) {
  constexpr int squares = 0;
  constexpr int linear = 1;
  const double rate = update.factors().rate;
  if (rate == 0) return;  // As at the start of a warm-up. All below divides by it.
  const auto inverse_rate = update.constant(1 / rate);
  const auto l1 = update.constant(options.l1_regularization_strength);
  const auto shrinkage = update.constant(2 * options.l2_shrinkage_regularization_strength);
  // Not zero, so that a weight which has met no gradient does not become 0 / 0.
  const auto least_curvature = update.constant(
      std::max(2 * options.l2_regularization_strength + options.beta / rate, 1e-30));
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto before = raise(at.slot(squares));
    const auto now = raise(at.keep(squares, at.plus_product(at.slot(squares), gradient, gradient)));
    const auto pull = at.minus_product(shrinkage, now - before, inverse_rate);
    const auto sum = at.keep(linear, at.plus_product(at.slot(linear) + gradient, pull, at.weight));
    const auto beyond_l1 = sum - at.max(at.min(sum, l1), at.negative(l1));
    // The weight is replaced, not moved.
    return at.weight + beyond_l1 / at.plus_product(least_curvature, now, inverse_rate);
  });
}

void tuned_ftrl(const optimizers::FtrlOptions& options, const Update& update) {
  ftrl(
      options, VectorUpdate(update),
      [](Floats sum) HWY_ATTR __attribute__((always_inline)) { return hn::Sqrt(sum); });
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_ftrl);

class FtrlRule : public UpdateRule {
 public:
  explicit FtrlRule(optimizers::FtrlOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("learning_rate_power", options_.learning_rate_power);
    f("initial_accumulator_value", options_.initial_accumulator_value);
    f("l1_regularization_strength", options_.l1_regularization_strength);
    f("l2_regularization_strength", options_.l2_regularization_strength);
    f("l2_shrinkage_regularization_strength", options_.l2_shrinkage_regularization_strength);
    f("beta", options_.beta);
  }
  void check() const override {
    require(options_.learning_rate_power <= 0, "learning_rate_power cannot be {}",
            options_.learning_rate_power);
    check_not_negative("initial_accumulator_value", options_.initial_accumulator_value);
    check_not_negative("l1_regularization_strength", options_.l1_regularization_strength);
    check_not_negative("l2_regularization_strength", options_.l2_regularization_strength);
    check_not_negative("l2_shrinkage_regularization_strength",
                       options_.l2_shrinkage_regularization_strength);
    check_not_negative("beta", options_.beta);
  }
  Slots slots() const override {
    return {.count = 2,
            .initial_value = options_.initial_accumulator_value,
            .interleaved = 2,
            .legacy_interleaved = 2};
  }
  bool squares_gradients() const override { return true; }
  void update_vectors(const Update& update) const override {
    if (options_.learning_rate_power != -0.5) return update_scalars(update);
    HWY_DYNAMIC_DISPATCH(tuned_ftrl)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    const auto raise = [&](double sum) { return std::pow(sum, -options_.learning_rate_power); };
    HWY_STATIC_DISPATCH(ftrl)(options_, ScalarUpdate(update), raise);
  }

 private:
  optimizers::FtrlOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Ftrl(const FtrlOptions& options) {
  return detail::make_optimizer<detail::FtrlRule>("Ftrl", options);
}

}  // namespace switchyard
#endif
