#pragma once

#include <optional>
#include <switchyard/tensor.hpp>

namespace switchyard::ops {

struct DotProductAttentionOptions {
  /// Added to the scores. It broadcasts to (rows, heads, queries, keys), as does `mask`.
  Tensor bias{};
  /// A query that may see no key gives the mean of all values.
  Tensor mask{};
  /// The default is 1 / sqrt(width).
  std::optional<double> scale{};
  bool is_causal = false;
};

/// Each input is (rows, steps, heads, width). Neighbouring heads of the query may share one of the
/// key and the value. Without a `bias`, memory is linear in the steps.
Tensor dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             const DotProductAttentionOptions& options = {});

struct RotaryOptions {
  /// (steps,) or (rows, steps). The default is 0, 1, 2, ...
  Tensor positions{};
  double max_wavelength = 10000;
  /// Pairs entries 2i and 2i + 1, in place of i and i + width / 2.
  bool interleaved = false;
};

/// Turns pair i of the last axis of (rows, steps, ..., width) by the angle
/// position / max_wavelength^(2i / width).
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

}  // namespace switchyard::ops
