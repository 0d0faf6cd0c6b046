#pragma once
// The rule of each op that may meet steps. It gives what stands for the op's outputs, or refuses.

#include "ops/composed/axes.hpp"
#include "passes/streaming/streamer.hpp"

namespace switchyard::detail {

using StreamRule = Pieces (*)(StreamedNode&);
// Null if there is none.
StreamRule stream_rule_of(const OpDef& op);

// The axis of output 0 that an axis of an input runs along, or `mixed_axis`.
using AxisMap = int (*)(const Node& node, int input, int axis);
inline constexpr int mixed_axis = -1;
// The rule of an op that treats the steps apart.
Pieces stream_apart(StreamedNode& at, AxisMap place);
int place_first_axis(const Node& node, int input, int axis);
int place_same_axis(const Node& node, int input, int axis);
int place_after_reduction(const Node& node, int input, int axis);
int place_broadcast(const Node& node, int input, int axis);
int place_after_take(const Node& node, int input, int axis);
// Runs an op that meets no steps, but perhaps their number or a summary.
Pieces stream_whole(StreamedNode& at);

// size_rules.cpp
Pieces stream_dim(StreamedNode& at);
Pieces stream_multiply(StreamedNode& at);
Pieces stream_arange(StreamedNode& at);
Pieces stream_sized(StreamedNode& at);
Pieces stream_reshape(StreamedNode& at);
Pieces stream_reshape_like(StreamedNode& at);
Pieces stream_measure(StreamedNode& at);

// window_rules.cpp
Pieces stream_pad(StreamedNode& at);
Pieces stream_concatenate(StreamedNode& at);
Pieces stream_slice(StreamedNode& at);
Pieces stream_take(StreamedNode& at);
Pieces stream_convolution(StreamedNode& at);
Pieces stream_transposed_convolution(StreamedNode& at);
Pieces stream_pooling(StreamedNode& at);

// running_rules.cpp
Pieces stream_reduction(StreamedNode& at);
Pieces stream_cumsum(StreamedNode& at);
Pieces stream_recurrent(StreamedNode& at);
Pieces stream_attention(StreamedNode& at);

// body_rules.cpp
Pieces stream_switch(StreamedNode& at);
Pieces stream_loop(StreamedNode& at);

// Values that go from each run to the next.
class Carry {
 public:
  explicit Carry(StreamedNode& at) : at_(at) {}

  // What was kept, or `initial` at the start of the stream.
  Tensor read(const Tensor& initial);
  // `output`, which keeps `values` for the next run, in the order of the reads.
  Tensor keep(Tensor output, const Tensors& values) const;

 private:
  StreamedNode& at_;
  std::vector<StatePlace> places_;
};

// Entries `start` up to `stop` of one axis.
Tensor slice_axis(const Tensor& x, int axis, std::optional<Index> start, std::optional<Index> stop);

}  // namespace switchyard::detail
