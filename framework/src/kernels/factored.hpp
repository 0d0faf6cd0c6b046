#pragma once
// The gradient of a matrix of weights is x^T dz. With few rows, as in a routed branch, those two
// factors are far smaller than their product. The update then multiplies them a tile at a time,
// and the whole gradient never travels to memory and back.

#include "kernels/threads.hpp"
#include "kernels/update.hpp"

namespace switchyard::detail {

// In factors, a gradient has shape (1, rows, features + units) and holds all of x, then all of dz.
inline constexpr int factored_rank = 3;

bool is_worth_factoring(Index rows, Index features, Index units);

// As update_weights, for the float32 weight rows that start in elements [begin, end).
void update_from_factors(const UpdateSettings& settings, const UpdateSpan& span, Index rows,
                         Index features, Index units, Index begin, Index end, Threads& lane);

}  // namespace switchyard::detail
