#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/adagrad.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void adagrad(const optimizers::AdagradOptions& options, bool epsilon_after_root,
             const AnyUpdate& update) {
  constexpr int squares = 0;
  const auto rate = update.rate();
  const auto epsilon = update.constant(options.epsilon);
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto sum = at.keep(squares, at.plus_product(at.slot(squares), gradient, gradient));
    return rate * gradient / (epsilon_after_root ? at.sqrt(sum) + epsilon : at.sqrt(sum + epsilon));
  });
}

void tuned_adagrad(const optimizers::AdagradOptions& options, bool epsilon_after_root,
                   const Update& update) {
  adagrad(options, epsilon_after_root, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_adagrad);

class AdagradRule : public UpdateRule {
 public:
  explicit AdagradRule(optimizers::AdagradOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("epsilon", options_.epsilon);
    f("initial_accumulator_value", options_.initial_accumulator_value);
  }
  void legacy_fields(Fields& f) override {
    f.unless_default("epsilon_after_root", epsilon_after_root_);
  }
  void check() const override {
    check_not_negative("epsilon", options_.epsilon);
    check_not_negative("initial_accumulator_value", options_.initial_accumulator_value);
  }
  Slots slots() const override {
    return {.count = 1, .initial_value = options_.initial_accumulator_value};
  }
  bool squares_gradients() const override { return true; }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_adagrad)(options_, epsilon_after_root_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(adagrad)(options_, epsilon_after_root_, ScalarUpdate(update));
  }

 private:
  optimizers::AdagradOptions options_;
  bool epsilon_after_root_ = false;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::Adagrad(const AdagradOptions& options) {
  return detail::make_optimizer<detail::AdagradRule>("Adagrad", options);
}

}  // namespace switchyard
#endif
