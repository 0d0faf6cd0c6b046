#pragma once
// The kernels of scaled dot-product attention. None of them holds all the scores.

#include <limits>

#include "kernels/kernel.hpp"

namespace switchyard::detail {

struct AttentionSpec {
  static constexpr Index unlimited = std::numeric_limits<std::int32_t>::max();

  double scale = 1;
  // Query i sees the keys from i - behind to i + ahead.
  Index behind = unlimited, ahead = unlimited;
  // A query that sees no key gives the mean of all values, or else zeros. Not with dropout.
  bool blind_queries_average = false;
  double dropout = 0;

  void fields(AttributeFields& f) {
    f(behind);
    f(ahead);
    f(blind_queries_average);
    f(scale);
    f(dropout);
  }
};

// The places of the inputs. The gradient takes three more after the masks: the two outputs, and
// the gradient of the first.
namespace attention_input {
enum : int { query, key, value, draws, first_mask };
inline constexpr int most_masks = 4;
inline constexpr int added_for_gradient = 3;
}  // namespace attention_input

// The outputs are the result and, as (rows, heads, queries, 2), what the tuned gradient needs to
// redo each query's softmax. The gradient's outputs have the result's rows.
void general_attention(Kernel& k);
void general_attention_gradient(Kernel& k);
void tuned_attention(Kernel& k);
void tuned_attention_gradient(Kernel& k);

}  // namespace switchyard::detail
