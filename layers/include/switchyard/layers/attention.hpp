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

/// The same with fewer heads for the keys and values, each shared by neighbouring ones of the
/// query. It has no `value_dim`, `output_shape` or `attention_axes`.
class GroupQueryAttention : public Layer {
 public:
  GroupQueryAttention(std::int64_t head_dim, std::int64_t num_query_heads,
                      std::int64_t num_key_value_heads, MultiHeadAttentionOptions options = {});
};

struct AttentionOptions {
  /// A learned factor on the scores.
  bool use_scale = false;
  /// Or "concat": a learned multiple of the sum of tanh(query + key).
  std::string score_mode = "dot";
  double dropout = 0;
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// One head with no projections, called as MultiHeadAttention is. It obeys the value's mask and
/// `use_causal_mask`, and gives zeros where the query is masked.
class Attention : public Layer {
 public:
  explicit Attention(AttentionOptions options = {});
};

struct AdditiveAttentionOptions {
  /// A learned factor for each feature.
  bool use_scale = true;
  double dropout = 0;
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// As Attention, with the sum of tanh(query + key) as the score.
class AdditiveAttention : public Layer {
 public:
  explicit AdditiveAttention(AdditiveAttentionOptions options = {});
};

}  // namespace switchyard::layers
