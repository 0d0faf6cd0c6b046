#pragma once
// Scaled dot-product attention as one op, whose memory is linear in the steps.

#include <optional>

#include "graph/node.hpp"
#include "kernels/attention/attention.hpp"

namespace switchyard::detail {

struct AttentionInputs {
  // Each is (rows, steps, heads, width), where one row stands for all. Neighbouring heads of the
  // query may share one of the key and the value.
  Tensor query, key, value;
  // Up to four booleans that broadcast to (rows, heads, queries, keys), with that rank. A query
  // sees a key if all allow it. They come apart because their conjunction may be far larger.
  Tensors masks{};
  std::optional<std::int64_t> dropout_seed{};
};

// Gives (rows, queries, the query's heads, the value's width). Dropout draws what ops::dropout
// would on the weights.
Tensor attention(const AttentionSpec& spec, const AttentionInputs& inputs);

// Whether each query is within reach of each key, as (queries, keys); undefined if all always are.
Tensor attention_band(const AttentionSpec& spec, const Tensor& queries, const Tensor& keys);

}  // namespace switchyard::detail
