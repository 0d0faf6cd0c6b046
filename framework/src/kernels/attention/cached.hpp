#pragma once
// Causal attention over the keys and values that a stream has kept.

#include "kernels/attention/attention.hpp"
#include "kernels/stream_memory.hpp"

namespace switchyard::detail {

struct CachedAttentionSpec {
  AttentionSpec attention;
  Index max_history = 0;  // Without a window: the most steps.
  int first_ring = 0;
  bool is_shared = false;

  bool has_window() const { return attention.behind != AttentionSpec::unlimited; }
};

// The first three are (rows, steps, heads, width). The masks are (rows, steps, the query's heads),
// or left out.
namespace cached_attention_input {
enum : int { query, key, value, query_mask, key_mask, row_ids };
}  // namespace cached_attention_input

// The rings are those of the keys, the values and the keys' mask. Each head has a plane, whose
// entries are padded as the blocks of attention_blocks are.
inline constexpr int cached_attention_rings = 3;
Index cached_entry_bytes(Index width, DType dtype);

void cached_attention_kernel(Kernel& k);

}  // namespace switchyard::detail
