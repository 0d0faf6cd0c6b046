#pragma once

#include <cstdint>

namespace switchyard {

/// Seeds what is made afterwards: initial weights, dropout and shuffling. Without a call, each
/// process differs. A given seed, thread count and CPU give the same bits.
void set_random_seed(std::uint64_t seed);

/// Threads that one call of `fit`, `evaluate` or `predict` may use. 0, the default, means one for
/// each CPU that the process may run on. Throws if negative.
void set_num_threads(int threads);
int num_threads();

}  // namespace switchyard
