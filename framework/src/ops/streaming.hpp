#pragma once
// The ops that read and write a stream's memory. Only the streaming pass makes them. Each stays
// where it was put, so a state advances exactly when the branch around it runs.

#include <functional>

#include "graph/node.hpp"
#include "kernels/attention/cached.hpp"

namespace switchyard::detail {

// Where an op keeps its state. A tensor that lacks rows has one state for all of them.
struct StatePlace {
  Tensor row_ids;  // Of the rows that run, within the stream.
  int ring = 0;
};

// How many steps came here before this piece, as an int32 scalar.
Tensor steps_before(const StatePlace& place, const Tensor& steps);

// Here `x` is (lines, steps, ...).
// `x` after the `count` entries that came before it. At the start those are `prefix`, or zeros if
// that is undefined. The last `overlap` entries of `x` will be the first of the next piece.
Tensor with_history(const StatePlace& place, const Tensor& x, Index count, Index overlap,
                    const Tensor& prefix);
// If `padded` is a plain tensor with a history of `count` zeros, that tensor; otherwise undefined.
Tensor without_history(const Tensor& padded, Index count);
// For each step, the entries that a causal window of `taps`, `spacing` apart, reads, as
// (lines, steps, taps * channels). Its cost does not grow with the spacing.
Tensor causal_taps(const StatePlace& place, const Tensor& x, Index taps, Index spacing);

// What the last run kept at this place, or `initial` in the first.
Tensor carried(const StatePlace& place, const Tensor& initial);
// Passes `carrier` on, and keeps `value` for the next run. One of the two is made from `carried`.
Tensor keeping(const StatePlace& place, const Tensor& carrier, const Tensor& value);

// `inputs` are those of cached_attention_input, up to the masks, which may be undefined. It takes
// cached_attention_rings rings.
Tensor cached_attention(const StatePlace& place, const AttentionSpec& spec, Index max_history,
                        Tensors inputs);

// The rings that `graph` needs, given the largest shape of each tensor.
std::vector<RingShape> ring_shapes(const Function& graph,
                                   const std::function<Dims(const Tensor&)>& largest);

}  // namespace switchyard::detail
