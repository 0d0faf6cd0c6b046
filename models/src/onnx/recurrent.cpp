// A recurrent layer, as ONNX's own op where that fits, and otherwise as a loop over its steps.
#include "ops/recurrent.hpp"

#include <switchyard/activation_function.hpp>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "onnx/table.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail::to_onnx {
namespace {

namespace at = recurrent_input;

// ONNX's name for an activation, if all engines take it without further settings.
std::optional<std::string> own_activation(const CellActivation& activation) {
  if (activation.name == "tanh") return "Tanh";
  if (activation.name == "sigmoid") return "Sigmoid";
  if (activation.name == "relu") return "Relu";
  // Keras 2's slope is ONNX's.
  if (activation.name == "keras2_hard_sigmoid") return "HardSigmoid";
  return std::nullopt;
}

class Recurrence {
 public:
  explicit Recurrence(Call& c)
      : c_(c),
        spec_(c.attributes<RecurrentSpec>()),
        units_(c.shape(at::recurrent_kernel)[0]),
        gates_(gate_count(spec_.cell)),
        x_(in_order_taken(given(at::x))),
        mask_(in_order_taken(given(at::mask))),
        bias_(or_zeros(at::bias, {bias_count(spec_.cell) * units_})) {
    for (int place = at::h; place <= (spec_.cell == Cell::lstm ? at::c : at::h); ++place)
      first_states_.push_back(or_zeros(place, {dim(x_, 0), units_}));
  }

  Wires write() {
    const ops::Scanned scanned = fits_own_op() ? with_own_op() : with_loop();
    Tensors outputs = scanned.carried;
    outputs.insert(outputs.begin(), spec_.return_sequences ? shown_sequence(scanned.stacked[0])
                                                           : shown_last(scanned.carried[0]));
    return c_.compose(outputs);
  }

 private:
  Tensor given(int place) const {
    return type_of(c_.node.inputs[place]).is_left_out() ? Tensor() : c_.node.inputs[place];
  }
  Tensor or_zeros(int place, const ops::Extents& shape) const {
    return given(place).defined() ? given(place) : ops::zeros(shape, c_.result_dtype());
  }
  Tensor in_order_taken(const Tensor& sequence) const {
    return spec_.go_backwards && sequence.defined() ? ops::flip(sequence, 1) : sequence;
  }
  // One gate's part of the last axis.
  static Tensor part(const Tensor& all, Index gate, Index width) {
    std::vector<ops::Range> ranges(dims_of(all).rank());
    ranges.back() = {gate * width, (gate + 1) * width};
    return ops::slice(all, ranges);
  }

  // A masked step shows the state, unless zeros are asked for or no step has counted yet.
  Tensor shown_sequence(const Tensor& states) const {
    if (!mask_.defined()) return states;
    const Tensor shows = spec_.zero_output_for_mask ? mask_ : ops::cumsum(mask_, 1) > 0;
    return ops::where(ops::expand_dims(shows, 2), states, 0);
  }
  Tensor shown_last(const Tensor& state) const {
    if (!mask_.defined())
      return given(at::h).defined() ? ops::where(dim(x_, 1) > 0, state, 0) : state;
    const Tensor deciding = spec_.zero_output_for_mask ? ops::slice(mask_, {{}, {-1}}) : mask_;
    return ops::where(ops::any(deciding, 1, true), state, 0);
  }

  bool fits_own_op() const {
    return c_.result_dtype() == float32 && c_.shape(at::kernel)[0] > 0 &&
           !given(at::input_dropout).defined() && !given(at::state_dropout).defined() &&
           own_activation(*spec_.activation) &&
           (spec_.cell == Cell::simple || own_activation(*spec_.gate_activation));
  }

  // ONNX knows only padding at the end. So each row's valid steps move to the front, and each step
  // then reads the state after the last valid one.
  ops::Scanned with_own_op() {
    if (!mask_.defined()) return run_own_op(x_, {});
    const Tensor order = ops::expand_dims(ops::argsort(!mask_, 1), 2);
    const Tensor lengths = ops::sum(mask_, 1);
    ops::Scanned scanned = run_own_op(ops::take_along_axis(x_, order, 1), ops::maximum(lengths, 1));
    const Tensor latest = ops::expand_dims(ops::maximum(ops::cumsum(mask_, 1) - 1, 0), 2);
    scanned.stacked[0] = ops::take_along_axis(scanned.stacked[0], latest, 1);
    for (std::size_t i = 0; i < first_states_.size(); ++i) {
      scanned.carried[i] =
          ops::where(ops::expand_dims(lengths > 0, 1), scanned.carried[i], first_states_[i]);
    }
    return scanned;
  }

  // ONNX has an LSTM's output gate before its forget gate.
  Tensor in_own_gate_order(const Tensor& all) const {
    if (spec_.cell != Cell::lstm) return all;
    Tensors parts;
    for (const Index gate : {0, 3, 1, 2}) parts.push_back(part(all, gate, units_));
    return ops::concatenate(parts, -1);
  }

  // Those for the input's products, then those for the state's.
  Tensor own_biases() const {
    const Tensor none = ops::zeros({gates_ * units_});
    if (spec_.cell != Cell::gru_reset_after)
      return ops::concatenate({in_own_gate_order(bias_), none});
    return ops::concatenate(
        {part(bias_, 0, 3 * units_), ops::zeros({2 * units_}), part(bias_, 3, units_)});
  }

  Settings own_settings() const {
    std::vector<std::string> names(spec_.cell == Cell::lstm ? 2 : 1,
                                   *own_activation(*spec_.activation));
    if (spec_.cell != Cell::simple)
      names.insert(names.begin(), *own_activation(*spec_.gate_activation));
    Settings settings{{"hidden_size", units_}, {"activations", names}};
    if (const auto count = std::ranges::count(names, "HardSigmoid"); count > 0) {
      settings.push_back({"activation_alpha", std::vector(count, 0.2F)});
      settings.push_back({"activation_beta", std::vector(count, 0.5F)});
    }
    if (spec_.cell == Cell::gru_reset_after) settings.push_back({"linear_before_reset", 1});
    return settings;
  }

  ops::Scanned run_own_op(const Tensor& x, const Tensor& lengths) {
    Builder& b = c_.b;
    const auto own_weights = [&](int place) {
      return ops::expand_dims(ops::transpose(in_own_gate_order(given(place))), 0);
    };
    Tensors operands{ops::transpose(x, {1, 0, 2}), own_weights(at::kernel),
                     own_weights(at::recurrent_kernel), ops::expand_dims(own_biases(), 0),
                     lengths.defined() ? lengths : left_out()};
    for (const Tensor& state : first_states_) operands.push_back(ops::expand_dims(state, 0));
    const Wires inputs = c_.compose(operands);
    const auto run = [&] {
      const char* type = spec_.cell == Cell::lstm ? "LSTM" : gates_ == 1 ? "RNN" : "GRU";
      const Wires outputs =
          b.step(type, inputs, std::vector(1 + first_states_.size(), float32), own_settings());
      return Ports(outputs.begin(), outputs.end());
    };
    // ONNX Runtime's ops end the process on an input without rows or steps.
    const auto skip = [&] {
      const Wire shape = vector_of(b, {size_along(b, inputs[0], 0), b.number(1, int64),
                                       size_along(b, inputs[0], 1), b.number(units_, int64)});
      Ports outputs(inputs.end() - std::ssize(first_states_), inputs.end());
      outputs.insert(outputs.begin(), zeros(b, shape, float32));
      return outputs;
    };
    const Wires outputs = b.choose(has_values(b, inputs[0]), run, skip);
    const Dims& sizes = dims_of(x);
    const Tensor sequence = c_.adopt(outputs[0], {sizes[1], 1, sizes[0], units_});
    ops::Scanned scanned{{}, {ops::transpose(ops::squeeze(sequence, 1), {1, 0, 2})}};
    for (const Wire state : std::span(outputs).subspan(1))
      scanned.carried.push_back(ops::squeeze(c_.adopt(state, {1, sizes[0], units_}), 0));
    return scanned;
  }

  // `x` has the features on its last axis, and `factors` are each gate's dropout.
  Tensor product(const Tensor& x, int weights, int factors, Index gate) const {
    Tensor seen = x;
    if (given(factors).defined()) {
      const Tensor own = part(given(factors), gate, c_.shape(weights)[0]);
      seen = x * (dims_of(x).rank() == 3 ? ops::expand_dims(own, 1) : own);
    }
    return ops::matmul(seen, part(given(weights), gate, units_));
  }

  Tensors next_states(const Tensors& states, std::span<const Tensor> sums) const {
    const ActivationFunction squash{std::string(spec_.activation->name)};
    const Tensor& h = states[0];
    const auto recall = [&](const Tensor& state, Index gate) {
      return product(state, at::recurrent_kernel, at::state_dropout, gate);
    };
    if (spec_.cell == Cell::simple) return {squash(sums[0] + recall(h, 0))};
    const ActivationFunction open{std::string(spec_.gate_activation->name)};
    const auto gate = [&](Index i) { return open(sums[i] + recall(h, i)); };
    if (spec_.cell == Cell::lstm) {
      const Tensor cell = gate(1) * states[1] + gate(0) * squash(sums[2] + recall(h, 2));
      return {gate(3) * squash(cell), cell};
    }
    const Tensor recalled = spec_.cell == Cell::gru_reset_after
                                ? gate(1) * (recall(h, 2) + part(bias_, 3, units_))
                                : recall(gate(1) * h, 2);
    const Tensor kept = gate(0);
    return {kept * h + (1 - kept) * squash(sums[2] + recalled)};
  }

  ops::Scanned with_loop() const {
    Tensors sequences;
    for (Index gate = 0; gate < gates_; ++gate)
      sequences.push_back(product(x_, at::kernel, at::input_dropout, gate) +
                          part(bias_, gate, units_));
    if (mask_.defined()) sequences.push_back(ops::expand_dims(mask_, 2));
    const auto step = [&](const Tensors& now) {
      Tensors next = next_states(now, std::span(now).subspan(first_states_.size()));
      for (std::size_t i = 0; i < next.size() && mask_.defined(); ++i)
        next[i] = ops::where(now.back(), next[i], now[i]);
      if (spec_.return_sequences) next.push_back(next[0]);
      return next;
    };
    return ops::scan(step, first_states_, sequences, {.axis = 1});
  }

  Call& c_;
  const RecurrentSpec& spec_;
  Index units_, gates_;
  Tensor x_, mask_, bias_;  // The steps are in the order in which they are taken.
  Tensors first_states_;
};

}  // namespace

Entries recurrent_writers() {
  return {{"recurrent", [](Call& c) { return Recurrence(c).write(); }}};
}

}  // namespace switchyard::detail::to_onnx
