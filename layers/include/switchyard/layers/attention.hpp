#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/layer.hpp>
#include <vector>

namespace switchyard::layers {

struct MultiHeadAttentionOptions {
  /// The default is `key_dim`.
  std::optional<std::int64_t> value_dim{};
  double dropout = 0;
  bool use_bias = true;
  /// Replaces the query's last axis in the output. The default keeps it.
  std::vector<std::int64_t> output_shape{};
  /// The default is every axis between the first and the last.
  std::vector<int> attention_axes{};
  /// A step attends only to those fewer than this many steps away.
  std::optional<std::int64_t> sliding_window{};
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  /// Applies to each projection.
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  /// Scales each head's result by a sigmoid of a further projection of the query.
  bool use_gate = false;
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// Called as `layer(query, value)` or `layer(query, value, key)`, on (rows, steps, features).
///
/// A query attends where every mask is true: those that travel with the inputs or replace them in
/// CallOptions, `attention_mask` of shape (rows, query steps, value steps), and the causal one. The
/// output has the query's mask. With `return_attention_scores`, a second output is
/// (rows, heads, query steps, value steps).
class MultiHeadAttention : public Layer {
 public:
  MultiHeadAttention(std::int64_t num_heads, std::int64_t key_dim,
                     MultiHeadAttentionOptions options = {});
};

}  // namespace switchyard::layers
