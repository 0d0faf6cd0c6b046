#pragma once
// Draws depend only on the seed, the op, the step and the position. Without a `seed`, the model's
// own is used.

#include <cstdint>
#include <optional>
#include <switchyard/ops/arrays.hpp>

namespace switchyard::ops {

/// In [0, 1).
Tensor random_uniform(const Extents& shape, DType dtype = float32,
                      std::optional<std::int64_t> seed = {});
/// With mean 0 and deviation 1.
Tensor random_normal(const Extents& shape, DType dtype = float32,
                     std::optional<std::int64_t> seed = {});
/// Replaces the last axis, of classes, by `num_samples` int32 draws from its softmax.
Tensor random_categorical(const Tensor& logits, std::int64_t num_samples,
                          std::optional<std::int64_t> seed = {});
/// Zeroes a share `rate` of the elements and scales up the rest, in training or not.
Tensor dropout(const Tensor& x, double rate, std::optional<std::int64_t> seed = {});

}  // namespace switchyard::ops
