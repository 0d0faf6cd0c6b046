#include "ops/recurrent.hpp"

#include <utility>

#include "graph/leaves.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

namespace place = recurrent_input;

constexpr int differentiable_inputs = place::mask;

Tensor or_left_out(const Tensor& input) { return input.defined() ? input : left_out(); }

void check_input(const Inference& in, int i, const char* name, const Dims& wanted) {
  if (in.inputs[i]->is_left_out()) return;
  const DType dtype = i == place::mask ? boolean : in.dtype(place::x);
  require(in.dtype(i) == dtype, "{} must be {}, got {}", name, dtype, in.dtype(i));
  require(compatible(in.shape(i), wanted), "{} must have shape {}, got {}", name, wanted,
          in.shape(i));
}

void infer_recurrent(Inference& in) {
  const auto& spec = in.attributes<RecurrentSpec>();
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
  require(spec.cell == Cell::lstm || in.inputs[place::c]->is_left_out(), "has only one state");
  check_input(in, place::c, "a state", {rows, units});
  check_input(in, place::mask, "the mask", {rows, x[1]});
  check_input(in, place::input_dropout, "the input's dropout", {rows, gates * features});
  check_input(in, place::state_dropout, "the state's dropout", {rows, gates * units});
  in.outputs[0].shape = spec.return_sequences ? Dims{rows, x[1], units} : Dims{rows, units};
  in.outputs[1].shape = {rows, units};
  in.set_if_wanted(2, spec.cell == Cell::lstm, {rows, units});
  in.set_if_wanted(3, spec.keeps_tape, {rows, x[1], tape_planes(spec.cell) * units});
}

void infer_recurrent_gradient(Inference& in) {
  for (int i = 0; i < differentiable_inputs; ++i)
    in.set_if_wanted(i, in.attributes<RecurrentSpec>().wanted_gradients[i], in.shape(i));
}

// The tape is laid out for the gradient alone, which is never moved.
bool scans_rows_apart(const Node& node) {
  return std::all_of(node.inputs.begin() + place::h, node.inputs.end(), [](const Tensor& input) {
    return type_of(input).is_left_out() || has_rows(input);
  });
}

bool have_same_cell(const Node& a, const Node& b) {
  return a.attributes.as<RecurrentSpec>().cell == b.attributes.as<RecurrentSpec>().cell;
}

std::shared_ptr<const void> pack_constant_weights(const Node& node) {
  const Node& kernel = node_of(node.inputs[place::kernel]);
  const Node& recurrent_kernel = node_of(node.inputs[place::recurrent_kernel]);
  if (!kernel.is(constant_op) || !recurrent_kernel.is(constant_op) ||
      node.types[0].dtype != float32)
    return nullptr;
  return pack_recurrent_weights(node.attributes.as<RecurrentSpec>().cell, *kernel.known,
                                *recurrent_kernel.known);
}

Tensors recurrent_gradient(const Backward& b);

constinit const OpDef recurrent_op{
    .name = "recurrent",
    .min_inputs = place::tape,
    .outputs = 4,
    .flags = is_internal | is_exported | rereads_weights,
    .optional_inputs = ~0U << place::bias,
    .saved = &saved_as<RecurrentSpec>,
    .infer = infer_recurrent,
    .kernel = recurrent_forward,
    .gradient = recurrent_gradient,
    .row_wise = scans_rows_apart,
    .prepare = pack_constant_weights,
    .prepared_inputs = 1U << place::kernel | 1U << place::recurrent_kernel,
    .prepares_alike = have_same_cell};

constinit const OpDef recurrent_gradient_op{.name = "recurrent_gradient",
                                            .min_inputs = place::dc + 1,
                                            .outputs = differentiable_inputs,
                                            .flags = is_internal,
                                            .infer = infer_recurrent_gradient,
                                            .kernel = recurrent_backward,
                                            .row_wise = never_row_wise};

Tensors recurrent_gradient(const Backward& b) {
  RecurrentSpec spec = b.attributes<RecurrentSpec>();
  const bool has_tape = std::exchange(spec.keeps_tape, true);
  Tensors inputs = b.inputs;
  inputs.push_back(has_tape ? b.outputs[3] : apply_multi(recurrent_op, b.inputs, spec)[3]);
  for (int i = 0; i < 3; ++i) inputs.push_back(or_left_out(b.gradients[i]));
  std::copy_n(b.needed.begin(), differentiable_inputs, spec.wanted_gradients.begin());
  return apply_multi(recurrent_gradient_op, std::move(inputs), spec);
}

}  // namespace

void RecurrentSpec::fields(AttributeFields& f) {
  f.choice(cell, Cell::gru_reset_after);
  f(go_backwards);
  f(return_sequences);
  f(zero_output_for_mask);
  std::string names;
  if (activation != nullptr) names = fmt::format("{} {}", activation->name, gate_activation->name);
  f(names);
  const std::size_t space = names.find(' ');
  require(space != std::string::npos, "needs the names of two activations");
  activation = &cell_activation(names.substr(0, space));
  gate_activation = &cell_activation(names.substr(space + 1));
}

Tensors recurrent(const RecurrentSpec& spec, const RecurrentInputs& inputs) {
  const std::size_t state_count = spec.cell == Cell::lstm ? 2 : 1;
  Tensors states = inputs.states;
  require(states.empty() || states.size() == state_count, "takes {} initial state(s), got {}",
          state_count, states.size());
  states.resize(2);
  Tensors all{inputs.x,  inputs.kernel, inputs.recurrent_kernel, inputs.bias,         states[0],
              states[1], inputs.mask,   inputs.input_dropout,    inputs.state_dropout};
  for (Tensor& input : all) input = or_left_out(input);
  Tensors outputs = apply_multi(recurrent_op, std::move(all), spec);
  outputs.resize(1 + state_count);
  return outputs;
}

OpList recurrent_ops() { return {&recurrent_op, &recurrent_gradient_op}; }

}  // namespace switchyard::detail
