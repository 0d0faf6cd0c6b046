#pragma once
// Optimizer updates, each in one pass over a weight, its gradient and its slots.

#include <array>
#include <cstdint>

#include "core/elements.hpp"

namespace switchyard::detail {

enum class UpdateRule : std::uint8_t { sgd, adam, rmsprop, adagrad };

// What is the same for all elements of one weight in one step.
struct UpdateSettings {
  UpdateRule rule = UpdateRule::sgd;
  double rate = 0;            // For Adam, with the bias correction.
  double gradient_scale = 1;  // From clipping by norm.
  double clip_value = 0;      // 0 for none.
  double decay = 0;           // The share of the weight that decays.
  double momentum = 0;        // Or Adam's beta_1.
  double square_decay = 0;    // RMSprop's rho, or Adam's beta_2.
  double epsilon = 0;
  bool variant = false;  // Nesterov, AMSGrad or centered.
};

// Slots, null where a rule does not use them:
//   sgd      momentum
//   adam     first moment, second moment, its maximum
//   rmsprop  mean square, momentum, mean gradient
//   adagrad  sum of squares
struct UpdateSpan {
  void* weights;
  const void* gradients;
  std::array<void*, 3> slots;
};

// Updates elements [begin, end) of a float32 or float64 weight.
void update_weights(const UpdateSettings& settings, DType dtype, const UpdateSpan& span,
                    Index begin, Index end, bool tuned);

}  // namespace switchyard::detail
