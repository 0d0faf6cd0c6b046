// ScalarUpdate's twin for float32, compiled once for each SIMD target.
#if defined(SWITCHYARD_UPDATE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_UPDATE_INL
#undef SWITCHYARD_UPDATE_INL
#else
#define SWITCHYARD_UPDATE_INL
#endif

#include <hwy/highway.h>

#include "kernels/simd-inl.hpp"
#include "optimizers/update.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

class VectorUpdate {
 public:
  explicit VectorUpdate(const Update& update) : update_(update) {}

  const StepFactors& factors() const { return update_.factors; }
  HWY_INLINE Floats rate() const { return constant(update_.factors.rate); }
  static HWY_INLINE Floats constant(double value) { return splat(static_cast<float>(value)); }
  // As the share that a step takes, which a float holds to more digits.
  static HWY_INLINE Floats momentum(double kept) { return constant(1 - kept); }

  template <class Descent>
  HWY_INLINE void descend(const Descent& descent) const {
    auto* weights = static_cast<float*>(update_.weights);
    const auto* gradients = static_cast<const float*>(update_.gradients);
    const std::array<void*, most_slots> slots = update_.slots;
    const Floats scale = constant(update_.gradient_scale);
    const Floats decay = constant(update_.decay);
    const auto limit = static_cast<float>(update_.clip_value);
    for_vectors(
        update_.count, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          Floats gradient = load(gradients + i, n) * scale;
          if (limit > 0) gradient = clamp(gradient, -limit, limit);
          const Floats weight = load(weights + i, n);
          const Floats decayed = hn::NegMulAdd(decay, weight, weight);
          store(decayed - descent(gradient, Elements{slots, i, n, decayed}), weights + i, n);
        });
  }

  template <class Term>
  HWY_INLINE double norm_of(const Term& term) const {
    const auto* weights = static_cast<const float*>(update_.weights);
    const std::array<void*, most_slots> slots = update_.slots;
    return std::sqrt(sum_in_blocks(
        update_.count, [=](Floats sums, Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          const Floats value = hn::IfThenElseZero(
              hn::FirstN(Tag(), n), term(Elements{slots, i, n, load(weights + i, n)}));
          return hn::MulAdd(value, value, sums);
        }));
  }

  template <class Step>
  HWY_INLINE void subtract(const Step& step) const {
    auto* weights = static_cast<float*>(update_.weights);
    const std::array<void*, most_slots> slots = update_.slots;
    for_vectors(
        update_.count, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          const Floats weight = load(weights + i, n);
          store(weight - step(Elements{slots, i, n, weight}), weights + i, n);
        });
  }

 private:
  struct Elements {
    HWY_INLINE Floats slot(int which) const {
      return load(static_cast<float*>(slots[which]) + position, count);
    }
    HWY_INLINE Floats keep(int which, Floats value) const {
      store(value, static_cast<float*>(slots[which]) + position, count);
      return value;
    }
    HWY_INLINE Floats average(int which, Floats value, Floats taken) const {
      const Floats old = slot(which);
      return keep(which, hn::MulAdd(value - old, taken, old));
    }

    static HWY_INLINE Floats negative(Floats x) { return hn::Neg(x); }
    static HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
    static HWY_INLINE Floats sign(Floats x) {
      return hn::IfThenZeroElse(x == hn::Zero(Tag()), hn::CopySign(splat(1), x));
    }
    static HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
    static HWY_INLINE Floats max(Floats a, Floats b) { return maximum(a, b); }
    static HWY_INLINE Floats min(Floats a, Floats b) { return minimum(a, b); }
    static HWY_INLINE Floats plus_product(Floats sum, Floats a, Floats b) {
      return hn::MulAdd(a, b, sum);
    }
    static HWY_INLINE Floats minus_product(Floats sum, Floats a, Floats b) {
      return hn::NegMulAdd(a, b, sum);
    }

    std::array<void*, most_slots> slots;
    Index position, count;
    Floats weight;
  };

  const Update& update_;
};

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
