#include "optimizers/rule.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizers/rules/sgd.cpp"
#include <hwy/foreach_target.h>
#include "optimizers/update-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

template <class AnyUpdate>
void sgd(const optimizers::SGDOptions& options, const AnyUpdate& update) {
  const auto rate = update.rate();
  if (options.momentum == 0) {
    return update.descend([=](auto gradient, auto /*at*/) HWY_ATTR
                          __attribute__((always_inline)) { return rate * gradient; });
  }
  constexpr int velocity = 0;
  const auto momentum = update.constant(options.momentum);
  const bool nesterov = options.nesterov;
  update.descend([=](auto gradient, auto at) HWY_ATTR __attribute__((always_inline)) {
    const auto step = rate * gradient;
    const auto moved =
        at.keep(velocity, at.plus_product(at.negative(step), momentum, at.slot(velocity)));
    return nesterov ? at.minus_product(step, momentum, moved) : at.negative(moved);
  });
}

void tuned_sgd(const optimizers::SGDOptions& options, const Update& update) {
  sgd(options, VectorUpdate(update));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard {
namespace detail {
namespace {

HWY_EXPORT(tuned_sgd);

class SgdRule : public UpdateRule {
 public:
  explicit SgdRule(optimizers::SGDOptions options) : options_(std::move(options)) {}

  void fields(Fields& f) override {
    f("momentum", options_.momentum);
    f("nesterov", options_.nesterov);
  }
  void check() const override { check_share("momentum", options_.momentum); }
  Slots slots() const override { return {.count = options_.momentum != 0 ? 1 : 0}; }
  bool squares_gradients() const override { return false; }
  void update_vectors(const Update& update) const override {
    HWY_DYNAMIC_DISPATCH(tuned_sgd)(options_, update);
  }
  void update_scalars(const Update& update) const override {
    HWY_STATIC_DISPATCH(sgd)(options_, ScalarUpdate(update));
  }

 private:
  optimizers::SGDOptions options_;
};

}  // namespace
}  // namespace detail

Optimizer optimizers::SGD(const SGDOptions& options) {
  return detail::make_optimizer<detail::SgdRule>("SGD", options);
}

}  // namespace switchyard
#endif
