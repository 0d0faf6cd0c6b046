#pragma once
// Tuned float32 pooling.

#include "kernels/images/geometry.hpp"
#include "kernels/threads.hpp"

namespace switchyard::detail {

void tuned_pooling(const Pooling& p, const float* x, float* y, Threads& threads);
// Averaging reads neither `x` nor `y`.
void tuned_pooling_gradient(const Pooling& p, const float* dy, const float* x, const float* y,
                            float* dx, Threads& threads);

}  // namespace switchyard::detail
