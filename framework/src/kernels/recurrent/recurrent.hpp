#pragma once
// The kernels of the recurrent op and of its gradient.

#include "kernels/kernel.hpp"
#include "kernels/recurrent/cell_activation.hpp"

namespace switchyard::detail {

enum class Cell : std::uint8_t { simple, lstm, gru, gru_reset_after };

constexpr int gate_count(Cell cell) {
  return cell == Cell::simple ? 1 : cell == Cell::lstm ? 4 : 3;
}
// With reset_after, the candidate's recurrent product has a bias of its own, which comes last.
constexpr int bias_count(Cell cell) { return cell == Cell::gru_reset_after ? 4 : gate_count(cell); }
// How many values the forward pass records for each unit and step.
constexpr int tape_planes(Cell cell) {
  return cell == Cell::simple ? 2 : cell == Cell::lstm ? 7 : 6;
}

struct RecurrentSpec {
  Cell cell = Cell::simple;
  const CellActivation* activation = nullptr;
  const CellActivation* gate_activation = nullptr;
  bool go_backwards = false;
  bool return_sequences = false;
  bool zero_output_for_mask = false;
  // Whether the forward pass records what the gradient needs. If not, the gradient repeats it.
  bool keeps_tape = false;
  // For the gradient: those of the inputs from x to c.
  std::array<bool, 6> wanted_gradients{};

  void fields(AttributeFields& f);
};

// The places of the op's inputs, then of its gradient's further ones. From the bias on, each may be
// left out.
namespace recurrent_input {
enum Place : std::uint8_t {
  x,                 // (rows, steps, features)
  kernel,            // (features, gates * units)
  recurrent_kernel,  // (units, gates * units)
  bias,              // (bias_count * units,)
  h,                 // (rows, units)
  c,                 // (rows, units)
  mask,              // (rows, steps), boolean
  input_dropout,     // (rows, gates * features): each gate's factors for x
  state_dropout,     // (rows, gates * units): each gate's factors for h
  tape,
  dy,
  dh,
  dc
};
}  // namespace recurrent_input

// Outputs are y, the last h and c, and the tape.
void recurrent_forward(Kernel& k);
// Outputs are the gradients of the inputs from x to c.
void recurrent_backward(Kernel& k);
// For float32 kernels that never change.
std::shared_ptr<const void> pack_recurrent_weights(Cell cell, const Array& kernel,
                                                   const Array& recurrent_kernel);

}  // namespace switchyard::detail
