#include "sequences/recurrence.hpp"

#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard::detail {
namespace {

class RecurrentCell : public LayerImpl {
 public:
  using LayerImpl::LayerImpl;

  Tensors call(const Tensors& /*inputs*/) override { fail("runs only inside its layer"); }
};

template <class Options>
layers::LSTMOptions converted(const Options& given) {
  layers::LSTMOptions options{.activation = given.activation,
                              .use_bias = given.use_bias,
                              .kernel_initializer = given.kernel_initializer,
                              .recurrent_initializer = given.recurrent_initializer,
                              .bias_initializer = given.bias_initializer,
                              .kernel_regularizer = given.kernel_regularizer,
                              .recurrent_regularizer = given.recurrent_regularizer,
                              .bias_regularizer = given.bias_regularizer,
                              .activity_regularizer = given.activity_regularizer,
                              .kernel_constraint = given.kernel_constraint,
                              .recurrent_constraint = given.recurrent_constraint,
                              .bias_constraint = given.bias_constraint,
                              .dropout = given.dropout,
                              .recurrent_dropout = given.recurrent_dropout,
                              .seed = given.seed,
                              .return_sequences = given.return_sequences,
                              .return_state = given.return_state,
                              .go_backwards = given.go_backwards,
                              .stateful = given.stateful,
                              .zero_output_for_mask = given.zero_output_for_mask,
                              .trainable = given.trainable,
                              .name = given.name};
  if constexpr (requires { given.recurrent_activation; })
    options.recurrent_activation = given.recurrent_activation;
  return options;
}

}  // namespace

layers::LSTMOptions as_lstm_options(const layers::SimpleRNNOptions& given) {
  return converted(given);
}

layers::LSTMOptions as_lstm_options(const layers::GRUOptions& given) { return converted(given); }

LayerState& add_weight_holder(LayerState& parent) {
  const Layer cell =
      make_layer<RecurrentCell>(LayerOptions{parent.trainable, parent.name + "/cell"});
  state_of(cell).weight_source = parent.weight_source;
  parent.add_child(cell, "cell");
  return state_of(cell);
}

std::string Recurrence::name() const {
  return cell == Cell::simple ? "SimpleRNN" : cell == Cell::lstm ? "LSTM" : "GRU";
}

void Recurrence::fields(Fields& f) {
  f.required("units", units);
  recurrence_fields(f, options);
  if (cell != Cell::simple) f("recurrent_activation", options.recurrent_activation);
  if (cell == Cell::lstm) {
    f("unit_forget_bias", options.unit_forget_bias);
  } else if (cell != Cell::simple) {
    bool reset_after = cell == Cell::gru_reset_after;
    f("reset_after", reset_after);
    cell = reset_after ? Cell::gru_reset_after : Cell::gru;
  }
  f.ignored("implementation");
}

void Recurrence::check() const {
  require(units > 0 && std::in_range<int>(units), "units must be a positive int32, got {}", units);
  check_dropout_rates(options);
  cell_activation(options.activation.name());
  cell_activation(options.recurrent_activation.name());
}

void Recurrence::add_weights(LayerState& holder, Index features) {
  const Index width = gate_count(cell) * units;
  weights_ = add_recurrent_weights(holder, options, {features, width}, {units, width},
                                   cell == Cell::gru_reset_after ? Shape{2, width} : Shape{width},
                                   cell == Cell::lstm && options.unit_forget_bias);
}

std::vector<Index> Recurrence::state_sizes() const {
  return cell == Cell::lstm ? std::vector{units, units} : std::vector{units};
}

// With reset_after, only the candidate needs its two biases apart.
Tensor Recurrence::fused_bias() const {
  const Tensor bias = weights_.bias;
  if (!bias.defined() || cell != Cell::gru_reset_after) return weights_.bias;
  const Index gates = 2 * units;
  return ops::concatenate({ops::sum(ops::slice(bias, {{}, {0, gates}}), 0),
                           ops::reshape(ops::slice(bias, {{}, {gates}}), {-1})});
}

// Keras draws for each gate apart, but only in a layer that has recurrent dropout.
Tensor Recurrence::dropout_factors(const Tensor& x, Index width, double rate) const {
  if (rate == 0) return {};
  const Index draws = options.recurrent_dropout > 0 ? gate_count(cell) : 1;
  const Tensor factors = ops::dropout(ops::ones({dim(x, 0), draws * width}), rate, options.seed);
  return ops::concatenate(Tensors(gate_count(cell) / draws, factors), 1);
}

Tensors Recurrence::run(const Tensor& x, const Tensor& mask, Tensors states,
                        const RunFlags& flags) const {
  RecurrentInputs given{.kernel = weights_.kernel,
                        .recurrent_kernel = weights_.recurrent_kernel,
                        .bias = fused_bias(),
                        .states = std::move(states),
                        .mask = mask};
  given.x = cast_to(x, float32);
  const Index features = dims_of(weights_.kernel)[0];
  check_size(given.x, -1, features);
  for (Tensor& initial : given.states) initial = cast_to(initial, float32);
  const auto scan = [&](bool training) {
    RecurrentInputs inputs = given;
    if (training) {
      inputs.input_dropout = dropout_factors(inputs.x, features, options.dropout);
      inputs.state_dropout = dropout_factors(inputs.x, units, options.recurrent_dropout);
    }
    return recurrent({.cell = cell,
                      .activation = &cell_activation(options.activation.name()),
                      .gate_activation = &cell_activation(options.recurrent_activation.name()),
                      .go_backwards = flags.go_backwards,
                      .return_sequences = flags.return_sequences,
                      .zero_output_for_mask = flags.zero_output_for_mask,
                      .keeps_tape = training},
                     inputs);
  };
  return ops::multi::cond(
      ops::training(), [&] { return scan(true); }, [&] { return scan(false); });
}

}  // namespace switchyard::detail
