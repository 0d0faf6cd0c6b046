#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/lion.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void lion(const optimizers::LionOptions& options, const AnyUpdate& update) {
  constexpr int mean = 0;
  const auto rate = update.rate();
  const auto mean_share = update.constant(options.beta_1);
  const auto gradient_share = update.constant(1 - options.beta_1);
  const auto beta_2 = update.momentum(options.beta_2);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto blend = at.plus_product(mean_share * at.slot(mean), gradient_share, gradient);
    at.average(mean, gradient, beta_2);
    return rate * at.sign(blend);
  });
}

void tuned_lion(const optimizers::LionOptions& options, const Update& update) {
  lion(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_lion);

class LionRule : public UpdateRule {
 public:
  explicit LionRule(optimizers::LionOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("beta_1", options_.beta_1);
    f("beta_2", options_.beta_2);
  }
  void check() const override {
    require(options_.beta_1 > 0 && options_.beta_1 <= 1, "beta_1 cannot be {}", options_.beta_1);
    check_share("beta_2", options_.beta_2);
  }
  Slots slots() const override { return {.count = 1}; }
  bool squares_gradients() const override { return false; }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_lion)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(lion)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::LionOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Lion(const LionOptions& options) {
  return detail::make_optimizer<detail::LionRule>("Lion", options);
}

}  // namespace switchyard
#endif
