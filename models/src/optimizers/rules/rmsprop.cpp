#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/rmsprop.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void rmsprop(const optimizers::RMSpropOptions& options, bool epsilon_after_root,
             const AnyUpdate& update) {
  constexpr int mean_square = 0;
  constexpr int velocity = 1;
  const auto rate = update.rate();
  const auto rho = update.momentum(options.rho);
  const auto momentum = update.constant(options.momentum);
  const auto epsilon = update.constant(options.epsilon);
  const bool has_momentum = options.momentum != 0;
  const bool centered = options.centered;
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    auto spread = at.average(mean_square, gradient * gradient, rho);
    if (centered) {
      // The mean gradient has the last slot.
      const auto mean = has_momentum ? at.average(2, gradient, rho) : at.average(1, gradient, rho);
      spread = at.minus_product(spread, mean, mean);
    }
    const auto root = epsilon_after_root ? at.sqrt(spread) + epsilon : at.sqrt(spread + epsilon);
    const auto step = rate * gradient / root;
    return has_momentum ? at.keep(velocity, at.plus_product(step, momentum, at.slot(velocity)))
                        : step;
  });
}

void tuned_rmsprop(const optimizers::RMSpropOptions& options, bool epsilon_after_root,
                   const Update& update) {
  rmsprop(options, epsilon_after_root, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_rmsprop);

class RmspropRule : public UpdateRule {
 public:
  explicit RmspropRule(optimizers::RMSpropOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("epsilon", options_.epsilon);
    f("momentum", options_.momentum);
    f("rho", options_.rho);
    f("centered", options_.centered);
  }
  void legacy_fields(Fields& f) override {
    f.unless_default("epsilon_after_root", epsilon_after_root_);
  }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_share("momentum", options_.momentum);
    check_share("rho", options_.rho);
  }
  Slots slots() const override {
    return {.count = 1 + (options_.momentum != 0 ? 1 : 0) + (options_.centered ? 1 : 0)};
  }
  bool squares_gradients() const override { return true; }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_rmsprop)(options_, epsilon_after_root_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(rmsprop)(options_, epsilon_after_root_, ScalarUpdate(update));
  }

 private:
  optimizers::RMSpropOptions options_;
  bool epsilon_after_root_ = false;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::RMSprop(const RMSpropOptions& options) {
  return detail::make_optimizer<detail::RmspropRule>("RMSprop", options);
}

}  // namespace switchyard
#endif
