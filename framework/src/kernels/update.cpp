#include "kernels/update.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/update.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

void tuned_update(const UpdateSettings& s, const UpdateSpan& span, Index begin, Index end) {
  const auto at = [&](void* values) {
    return values != nullptr ? static_cast<float*>(values) + begin : nullptr;
  };
  const auto constant = [](double value) HWY_ATTR { return splat(static_cast<float>(value)); };
  float* weights = at(span.weights);
  const float* gradients = static_cast<const float*>(span.gradients) + begin;
  float* first = at(span.slots[0]);
  float* second = at(span.slots[1]);
  float* third = at(span.slots[2]);
  const Floats rate = constant(s.rate);
  const Floats momentum = constant(s.momentum);
  const Floats epsilon = constant(s.epsilon);
  const Floats mean_share = constant(1 - s.momentum);
  const Floats square_share = constant(1 - s.square_decay);
  const bool variant = s.variant;

  // `descent(g, i, n)` advances the slots and gives what to subtract from the weights.
  const auto sweep = [&](const auto& descent) HWY_ATTR {
    const Floats scale = constant(s.gradient_scale);
    const Floats decay = constant(s.decay);
    const auto limit = static_cast<float>(s.clip_value);
    for_vectors(
        end - begin, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          Floats g = load(gradients + i, n) * scale;
          if (limit > 0) g = clamp(g, -limit, limit);
          const Floats w = load(weights + i, n);
          store(hn::NegMulAdd(decay, w, w) - descent(g, i, n), weights + i, n);
        });
  };
  const auto keep = [](Floats value, float* slot, Index n) HWY_ATTR {
    store(value, slot, n);
    return value;
  };
  const auto average = [=](float* slot, Floats value, Floats share, Index n) HWY_ATTR {
    const Floats old = load(slot, n);
    return keep(hn::MulAdd(value - old, share, old), slot, n);
  };

  switch (s.rule) {
    case UpdateRule::sgd:
      return sweep([=](Floats g, Index i, Index n) HWY_ATTR {
        if (first == nullptr) return rate * g;
        const Floats m = keep(hn::MulSub(momentum, load(first + i, n), rate * g), first + i, n);
        return variant ? hn::NegMulAdd(momentum, m, rate * g) : hn::Neg(m);
      });
    case UpdateRule::adam:
      return sweep([=](Floats g, Index i, Index n) HWY_ATTR {
        const Floats m = average(first + i, g, mean_share, n);
        Floats v = average(second + i, g * g, square_share, n);
        if (variant) v = keep(maximum(v, load(third + i, n)), third + i, n);
        return rate * m / (hn::Sqrt(v) + epsilon);
      });
    case UpdateRule::rmsprop:
      return sweep([=](Floats g, Index i, Index n) HWY_ATTR {
        Floats v = average(first + i, g * g, square_share, n);
        if (variant) {
          const Floats mean = average(third + i, g, square_share, n);
          v = hn::NegMulAdd(mean, mean, v);
        }
        const Floats step = rate * g / hn::Sqrt(v + epsilon);
        return second == nullptr
                   ? step
                   : keep(hn::MulAdd(momentum, load(second + i, n), step), second + i, n);
      });
    case UpdateRule::adagrad:
      return sweep([=](Floats g, Index i, Index n) HWY_ATTR {
        return rate * g /
               hn::Sqrt(keep(hn::MulAdd(g, g, load(first + i, n)), first + i, n) + epsilon);
      });
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(tuned_update);

namespace {

template <class T>
double general_descent(const UpdateSettings& s, const UpdateSpan& span, Index i, double g) {
  const auto slot = [&](int which) -> double { return static_cast<T*>(span.slots[which])[i]; };
  const auto keep = [&](int which, double value) -> double {
    return static_cast<T*>(span.slots[which])[i] = static_cast<T>(value);
  };
  const auto average = [&](int which, double kept, double value) {
    return keep(which, kept * slot(which) + (1 - kept) * value);
  };
  if (s.rule == UpdateRule::adagrad)
    return s.rate * g / std::sqrt(keep(0, slot(0) + g * g) + s.epsilon);
  if (s.rule == UpdateRule::adam) {
    double v = average(1, s.square_decay, g * g);
    if (s.variant) v = keep(2, std::max(v, slot(2)));
    return s.rate * average(0, s.momentum, g) / (std::sqrt(v) + s.epsilon);
  }
  if (s.rule == UpdateRule::rmsprop) {
    double v = average(0, s.square_decay, g * g);
    if (s.variant) v -= std::pow(average(2, s.square_decay, g), 2);
    const double step = s.rate * g / std::sqrt(v + s.epsilon);
    return span.slots[1] == nullptr ? step : keep(1, s.momentum * slot(1) + step);
  }
  if (span.slots[0] == nullptr) return s.rate * g;
  const double m = keep(0, s.momentum * slot(0) - s.rate * g);
  return s.variant ? s.rate * g - s.momentum * m : -m;
}

}  // namespace

void update_weights(const UpdateSettings& settings, DType dtype, const UpdateSpan& span,
                    Index begin, Index end, bool tuned) {
  if (tuned && dtype == float32)
    return HWY_DYNAMIC_DISPATCH(tuned_update)(settings, span, begin, end);
  visit_real(dtype, [&]<class T>(T) {
    for (Index i = begin; i < end; ++i) {
      double g = static_cast<const T*>(span.gradients)[i] * settings.gradient_scale;
      if (settings.clip_value > 0) g = std::clamp(g, -settings.clip_value, settings.clip_value);
      T& w = static_cast<T*>(span.weights)[i];
      w = static_cast<T>(w * (1 - settings.decay) - general_descent<T>(settings, span, i, g));
    }
  });
}

}  // namespace switchyard::detail
#endif
