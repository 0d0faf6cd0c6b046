#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/adadelta.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void adadelta(const optimizers::AdadeltaOptions& options, const AnyUpdate& update) {
  constexpr int gradient_squares = 0;
  constexpr int step_squares = 1;
  const auto rate = update.rate();
  const auto rho = update.momentum(options.rho);
  const auto epsilon = update.constant(options.epsilon);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto spread = at.average(gradient_squares, gradient * gradient, rho);
    const auto step = gradient * at.sqrt((at.slot(step_squares) + epsilon) / (spread + epsilon));
    at.average(step_squares, step * step, rho);
    return rate * step;
  });
}

void tuned_adadelta(const optimizers::AdadeltaOptions& options, const Update& update) {
  adadelta(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_adadelta);

class AdadeltaRule : public UpdateRule {
 public:
  explicit AdadeltaRule(optimizers::AdadeltaOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("rho", options_.rho);
    f("epsilon", options_.epsilon);
  }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_share("rho", options_.rho);
  }
  Slots slots() const override { return {.count = 2, .interleaved = 2}; }
  bool squares_gradients() const override { return true; }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_adadelta)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(adadelta)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::AdadeltaOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Adadelta(const AdadeltaOptions& options) {
  return detail::make_optimizer<detail::AdadeltaRule>("Adadelta", options);
}

}  // namespace switchyard
#endif
