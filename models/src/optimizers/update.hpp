#pragma once
// One pass over a weight, its gradient and its slots. A rule says what happens to one element, over
// any type of number: ScalarUpdate runs that on doubles, and VectorUpdate on SIMD vectors.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.hpp"

namespace switchyard::detail {

inline constexpr int most_slots = 3;

// What a rule works out once for a step count, and not for each element.
struct StepFactors {
  double rate = 0;
  double gradient_rate = 0;  // For a rule that steps along both its mean and the gradient.
  // These correct a mean and a mean square for having started at zero.
  double mean_scale = 1;
  double square_scale = 1;
};

// Consecutive elements of one float32 or float64 weight, and what is the same for all of them.
struct Update {
  // Elements [begin, end) of these.
  Update part(Index begin, Index end) const {
    const Index offset = begin * bytes_of(dtype);
    Update result = *this;
    result.count = end - begin;
    result.weights = as_bytes(weights) + offset;
    if (gradients != nullptr) result.gradients = as_bytes(gradients) + offset;
    for (void*& slot : result.slots) slot = slot != nullptr ? as_bytes(slot) + offset : nullptr;
    return result;
  }

  DType dtype = float32;
  Index count = 0;
  void* weights = nullptr;
  const void* gradients = nullptr;
  std::array<void*, most_slots> slots{};
  StepFactors factors{};
  double gradient_scale = 1;  // From accumulation, and clipping by norm.
  double clip_value = 0;      // 0 for none.
  double decay = 0;           // The share of the weight that decays.
};

// For float64, and the reference for float32.
class ScalarUpdate {
 public:
  explicit ScalarUpdate(const Update& update) : update_(update) {}

  const StepFactors& factors() const { return update_.factors; }
  double rate() const { return update_.factors.rate; }
  static double constant(double value) { return value; }
  // For `average`: the share of a moving average that a step keeps.
  static double momentum(double kept) { return kept; }

  // `descent(gradient, element)` advances the slots, and gives what to subtract from the weight.
  template <class Descent>
  void descend(const Descent& descent) const {
    visit_real(update_.dtype, [&]<class T>(T) {
      const double limit = update_.clip_value;
      for (Index i = 0; i < update_.count; ++i) {
        double gradient = static_cast<const T*>(update_.gradients)[i] * update_.gradient_scale;
        if (limit > 0) gradient = std::clamp(gradient, -limit, limit);
        T& weight = static_cast<T*>(update_.weights)[i];
        const double decayed = weight * (1 - update_.decay);
        weight = static_cast<T>(decayed - descent(gradient, Element<T>{update_.slots, i, decayed}));
      }
    });
  }

  // For passes after that one, which have no gradient: the norm of all `term(element)`.
  template <class Term>
  double norm_of(const Term& term) const {
    return visit_real(update_.dtype, [&]<class T>(T) {
      double sum = 0;
      for (Index i = 0; i < update_.count; ++i) {
        const double value =
            term(Element<T>{update_.slots, i, static_cast<T*>(update_.weights)[i]});
        sum += value * value;
      }
      return std::sqrt(sum);
    });
  }
  // Likewise: subtracts `step(element)` from the weight.
  template <class Step>
  void subtract(const Step& step) const {
    visit_real(update_.dtype, [&]<class T>(T) {
      for (Index i = 0; i < update_.count; ++i) {
        T& weight = static_cast<T*>(update_.weights)[i];
        weight = static_cast<T>(weight - step(Element<T>{update_.slots, i, weight}));
      }
    });
  }

 private:
  // One element's slots, and the arithmetic that has no operator.
  template <class T>
  struct Element {
    double slot(int which) const { return static_cast<T*>(slots[which])[position]; }
    // Both store into a slot, and return what it then holds.
    double keep(int which, double value) const {
      return static_cast<T*>(slots[which])[position] = static_cast<T>(value);
    }
    double average(int which, double value, double kept) const {
      return keep(which, kept * slot(which) + (1 - kept) * value);
    }

    static double negative(double x) { return -x; }
    static double abs(double x) { return std::abs(x); }
    static double sign(double x) { return x == 0 ? 0 : std::copysign(1.0, x); }
    static double sqrt(double x) { return std::sqrt(x); }
    static double max(double a, double b) { return std::max(a, b); }
    static double min(double a, double b) { return std::min(a, b); }
    static double plus_product(double sum, double a, double b) { return sum + a * b; }
    static double minus_product(double sum, double a, double b) { return sum - a * b; }

    const std::array<void*, most_slots>& slots;
    Index position;
    double weight;  // After its decay.
  };

  const Update& update_;
};

}  // namespace switchyard::detail
