#include "ops/recurrent.hpp"

#include <utility>

#include "graph/leaves.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

namespace place = recurrent_input;

constexpr int differentiable_inputs = place::mask;

Tensor or_left_out(const Tensor& input) { return input.defined() ? input : scalar(0, float32); }

void check_input(const Inference& in, int i, const char* name, const Dims& wanted) {
  if (i >= place::bias && in.shape(i).rank() == 0) return;
  const DType dtype = i == place::mask ? boolean : in.dtype(place::x);
  require(in.dtype(i) == dtype, "{} must be {}, got {}", name, dtype, in.dtype(i));
  require(compatible(in.shape(i), wanted), "{} must have shape {}, got {}", name, wanted,
          in.shape(i));
}

void infer_recurrent(Inference& in) {
  const RecurrentSpec spec = RecurrentSpec::from(in.attributes);
  in.need_reals(0, 1);
  const Dims& x = in.shape(place::x);
  require(x.rank() == 3, "needs an input of shape (rows, steps, features), got {}", x);
  const Index rows = x[0];
  const Index features = in.shape_of_rank_at_least(place::kernel, 2)[0];
  const Index units = in.shape_of_rank_at_least(place::recurrent_kernel, 2)[0];
  require(features >= 0 && units > 0, "the weights must have fixed sizes");
  const Index gates = gate_count(spec.cell);
  check_input(in, place::x, "the input", {rows, x[1], features});
  check_input(in, place::kernel, "the kernel", {features, gates * units});
  check_input(in, place::recurrent_kernel, "the recurrent kernel", {units, gates * units});
  check_input(in, place::bias, "the bias", {bias_count(spec.cell) * units});
  check_input(in, place::h, "a state", {rows, units});
  check_input(in, place::c, "a state", {rows, units});
  check_input(in, place::mask, "the mask", {rows, x[1]});
  check_input(in, place::input_dropout, "the input's dropout", {rows, gates * features});
  check_input(in, place::state_dropout, "the state's dropout", {rows, gates * units});
  in.outputs[0].shape = spec.return_sequences ? Dims{rows, x[1], units} : Dims{rows, units};
  in.outputs[1].shape = {rows, units};
  in.outputs[2].shape = {rows, spec.cell == Cell::lstm ? units : 0};
  in.outputs[3].shape = {rows, x[1], spec.keeps_tape ? tape_planes(spec.cell) * units : 0};
}

// The last ints say which gradients are wanted.
void infer_recurrent_gradient(Inference& in) {
  const auto wanted = std::span(in.attributes.ints).last(differentiable_inputs);
  for (int i = 0; i < differentiable_inputs; ++i)
    in.outputs[i].shape = wanted[i] != 0 ? in.shape(i) : Dims{0};
}

Tensors recurrent_gradient(const Backward& b);

const OpDef recurrent_op{.name = "recurrent",
                         .min_inputs = place::tape,
                         .outputs = 4,
                         .flags = is_internal,
                         .infer = infer_recurrent,
                         .kernel = recurrent_forward,
                         .gradient = recurrent_gradient,
                         .prepare = pack_recurrent_weights};

const OpDef recurrent_gradient_op{.name = "recurrent_gradient",
                                  .min_inputs = place::dc + 1,
                                  .outputs = differentiable_inputs,
                                  .flags = is_internal,
                                  .infer = infer_recurrent_gradient,
                                  .kernel = recurrent_backward};

Tensors recurrent_gradient(const Backward& b) {
  RecurrentSpec spec = RecurrentSpec::from(b.attributes);
  const bool has_tape = std::exchange(spec.keeps_tape, true);
  Attributes attributes = spec.to_attributes();
  Tensors inputs = b.inputs;
  inputs.push_back(has_tape ? b.outputs[3] : apply_multi(recurrent_op, b.inputs, attributes)[3]);
  for (int i = 0; i < 3; ++i) inputs.push_back(or_left_out(b.gradients[i]));
  for (int i = 0; i < differentiable_inputs; ++i) attributes.ints.push_back(b.needed[i] ? 1 : 0);
  return apply_multi(recurrent_gradient_op, std::move(inputs), std::move(attributes));
}

}  // namespace

RecurrentSpec RecurrentSpec::from(const Attributes& attributes) {
  const Index cell = attributes.integer(0);
  require(cell >= 0 && cell <= static_cast<Index>(Cell::gru_reset_after), "unknown cell {}", cell);
  const std::string_view names = attributes.text;
  const std::size_t space = names.find(' ');
  return {.cell = static_cast<Cell>(cell),
          .activation = &cell_activation(names.substr(0, space)),
          .gate_activation = &cell_activation(names.substr(space + 1)),
          .go_backwards = attributes.integer(1) != 0,
          .return_sequences = attributes.integer(2) != 0,
          .zero_output_for_mask = attributes.integer(3) != 0,
          .keeps_tape = attributes.integer(4) != 0};
}

Attributes RecurrentSpec::to_attributes() const {
  return {.ints = {static_cast<Index>(cell), go_backwards, return_sequences, zero_output_for_mask,
                   keeps_tape},
          .text = fmt::format("{} {}", activation->name, gate_activation->name)};
}

Tensors recurrent(const RecurrentSpec& spec, const RecurrentInputs& inputs) {
  const std::size_t state_count = spec.cell == Cell::lstm ? 2 : 1;
  Tensors states = inputs.states;
  require(states.empty() || states.size() == state_count, "takes {} initial state(s), got {}",
          state_count, states.size());
  states.resize(2);
  Tensors all{inputs.x,  inputs.kernel, inputs.recurrent_kernel, inputs.bias,         states[0],
              states[1], inputs.mask,   inputs.input_dropout,    inputs.state_dropout};
  for (Tensor& input : all) {
    require(!input.defined() || dims_of(input).rank() != 0, "a state or a mask cannot be a scalar");
    input = or_left_out(input);
  }
  Tensors outputs = apply_multi(recurrent_op, std::move(all), spec.to_attributes());
  outputs.resize(1 + state_count);
  return outputs;
}

OpList recurrent_ops() { return {&recurrent_op, &recurrent_gradient_op}; }

}  // namespace switchyard::detail
