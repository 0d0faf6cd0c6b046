#pragma once
// A whole recurrent layer as one op.

#include "graph/node.hpp"
#include "kernels/recurrent/recurrent.hpp"

namespace switchyard::detail {

// See recurrent_input for the shapes. From `bias` on, each may be undefined.
struct RecurrentInputs {
  Tensor x{}, kernel{}, recurrent_kernel{}, bias{};
  Tensors states{};
  Tensor mask{}, input_dropout{}, state_dropout{};
};

// The output, then the last states. With go_backwards, a sequence comes out in reverse.
Tensors recurrent(const RecurrentSpec& spec, const RecurrentInputs& inputs);

}  // namespace switchyard::detail
