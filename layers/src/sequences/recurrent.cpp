#include "sequences/recurrent.hpp"

#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard {
namespace detail {
namespace {

// Only holds the weights, where Keras keeps them.
class RecurrentCell : public LayerImpl {
 public:
  using LayerImpl::add_weight;
  using LayerImpl::LayerImpl;

  Tensors call(const Tensors& /*inputs*/) override { fail("runs only inside its layer"); }
};

template <class Options>
layers::LSTMOptions as_lstm_options(const Options& given) {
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

RecurrentLayer::RecurrentLayer(Cell cell, Index units, layers::LSTMOptions options)
    : SteppingLayer(options), cell_(cell), units_(units), options_(std::move(options)) {}

std::string RecurrentLayer::class_name() const {
  return cell_ == Cell::simple ? "SimpleRNN" : cell_ == Cell::lstm ? "LSTM" : "GRU";
}

void RecurrentLayer::fields(Fields& f) {
  f.required("units", units_);
  f("activation", options_.activation);
  if (cell_ != Cell::simple) f("recurrent_activation", options_.recurrent_activation);
  f("use_bias", options_.use_bias);
  f("kernel_initializer", options_.kernel_initializer);
  f("recurrent_initializer", options_.recurrent_initializer);
  f("bias_initializer", options_.bias_initializer);
  f("kernel_regularizer", options_.kernel_regularizer);
  f("recurrent_regularizer", options_.recurrent_regularizer);
  f("bias_regularizer", options_.bias_regularizer);
  f("kernel_constraint", options_.kernel_constraint);
  f("recurrent_constraint", options_.recurrent_constraint);
  f("bias_constraint", options_.bias_constraint);
  f("dropout", options_.dropout);
  f("recurrent_dropout", options_.recurrent_dropout);
  f.unless_default("seed", options_.seed);
  f("return_sequences", options_.return_sequences);
  f("return_state", options_.return_state);
  f("go_backwards", options_.go_backwards);
  f("stateful", options_.stateful);
  f("zero_output_for_mask", options_.zero_output_for_mask);
  if (cell_ == Cell::lstm) {
    f("unit_forget_bias", options_.unit_forget_bias);
  } else if (cell_ != Cell::simple) {
    bool reset_after = cell_ == Cell::gru_reset_after;
    f("reset_after", reset_after);
    cell_ = reset_after ? Cell::gru_reset_after : Cell::gru;
  }
  f.fixed("time_major", false);
  for (const char* key : {"unroll", "implementation", "use_cudnn"}) f.ignored(key);
}

void RecurrentLayer::configure() {
  require(units_ > 0 && std::in_range<int>(units_), "units must be a positive int32, got {}",
          units_);
  for (const double rate : {options_.dropout, options_.recurrent_dropout})
    require(rate >= 0 && rate < 1, "a dropout rate must be in [0, 1), got {}", rate);
  cell_activation(options_.activation.name());
  cell_activation(options_.recurrent_activation.name());
}

Layer RecurrentLayer::copy(std::string name, Weights /*weights*/) const {
  layers::LSTMOptions options = options_;
  options.activity_regularizer = state().activity_regularizer;
  options.trainable = state().trainable;
  options.name = std::move(name);
  return Layer(configured<RecurrentLayer>(cell_, units_, std::move(options)));
}

void RecurrentLayer::build(const std::vector<Shape>& shapes) {
  require(!shapes.empty(), "takes a sequence as its first input");
  const Shape& shape = shapes[0];
  require(shape.rank() == 3, "needs an input of shape (rows, steps, features), got {}", shape);
  if (options_.stateful) check_fixed_rows(shape);
  const Index width = gate_count(cell_) * units_;
  const auto cell =
      std::make_shared<RecurrentCell>(LayerOptions{state().trainable, state().name + "/cell"});
  LayerAccess::state(*cell).weight_source = state().weight_source;
  kernel_ = cell->add_weight({.shape = {fixed_size(shape, 2), width},
                              .initializer = options_.kernel_initializer,
                              .regularizer = options_.kernel_regularizer,
                              .constraint = options_.kernel_constraint,
                              .name = "kernel"});
  recurrent_kernel_ = cell->add_weight({.shape = {units_, width},
                                        .initializer = options_.recurrent_initializer,
                                        .regularizer = options_.recurrent_regularizer,
                                        .constraint = options_.recurrent_constraint,
                                        .name = "recurrent_kernel"});
  if (options_.use_bias) {
    const Shape sizes = cell_ == Cell::gru_reset_after ? Shape{2, width} : Shape{width};
    const auto draw = [&] {
      Array values = options_.bias_initializer(sizes);
      if (cell_ == Cell::lstm && options_.unit_forget_bias)
        std::ranges::fill(values.mutable_values<float>().subspan(units_, units_), 1.0F);
      return values;
    };
    bias_ = LayerAccess::state(*cell).add_weight({.shape = sizes,
                                                  .regularizer = options_.bias_regularizer,
                                                  .constraint = options_.bias_constraint,
                                                  .name = "bias"},
                                                 draw);
  }
  for (int i = 0; options_.stateful && i < (cell_ == Cell::lstm ? 2 : 1); ++i) {
    states_.emplace_back(Array::zeros({shape[0], units_}),
                         VariableOptions{false, state().name + "/state"});
  }
  state().add_child(Layer(cell), "cell");
}

// With reset_after, only the candidate needs its two biases apart.
Tensor RecurrentLayer::fused_bias() const {
  if (!bias_.defined() || cell_ != Cell::gru_reset_after) return bias_;
  const Index gates = 2 * units_;
  return ops::concatenate({ops::sum(ops::slice(bias_, {{}, {0, gates}}), 0),
                           ops::reshape(ops::slice(bias_, {{}, {gates}}), {-1})});
}

// Keras draws for each gate apart, but only in a layer that has recurrent dropout.
Tensor RecurrentLayer::dropout_factors(const Tensor& x, Index width, double rate) const {
  if (rate == 0) return {};
  const Index draws = options_.recurrent_dropout > 0 ? gate_count(cell_) : 1;
  const Tensor factors = ops::dropout(ops::ones({dim(x, 0), draws * width}), rate, options_.seed);
  return ops::concatenate(Tensors(gate_count(cell_) / draws, factors), 1);
}

Tensors RecurrentLayer::scan(RecurrentInputs inputs, bool training) const {
  if (training) {
    inputs.input_dropout = dropout_factors(inputs.x, dims_of(kernel_)[0], options_.dropout);
    inputs.state_dropout = dropout_factors(inputs.x, units_, options_.recurrent_dropout);
  }
  return recurrent({.cell = cell_,
                    .activation = &cell_activation(options_.activation.name()),
                    .gate_activation = &cell_activation(options_.recurrent_activation.name()),
                    .go_backwards = options_.go_backwards,
                    .return_sequences = options_.return_sequences,
                    .zero_output_for_mask = options_.zero_output_for_mask,
                    .keeps_tape = training},
                   inputs);
}

Tensors RecurrentLayer::call_with(const Tensors& inputs, const CallOptions& options) {
  RecurrentInputs given{.kernel = kernel_,
                        .recurrent_kernel = recurrent_kernel_,
                        .bias = fused_bias(),
                        .states = initial_states(inputs, options),
                        .mask = obeyed_mask(inputs, options)};
  given.x = cast_to(inputs[0], float32);
  check_size(given.x, -1, dims_of(kernel_)[0]);
  for (Tensor& initial : given.states) initial = cast_to(initial, float32);
  if (given.states.empty()) given.states.assign(states_.begin(), states_.end());

  Tensors outputs = ops::multi::cond(
      ops::training(), [&] { return scan(given, true); }, [&] { return scan(given, false); });
  const Tensors last(outputs.begin() + 1, outputs.end());
  if (!options_.return_state) outputs.resize(1);
  // The update must happen whichever output is used.
  for (Tensor& output : outputs) {
    for (std::size_t i = 0; i < states_.size(); ++i)
      output = with_state(output, states_[i], last[i]);
  }
  if (options_.return_sequences) outputs[0] = with_mask(outputs[0], mask_of(inputs[0]));
  return outputs;
}

void check_fixed_rows(const Shape& shape) {
  require(shape.rank() > 0 && shape[0].known(),
          "is stateful, so it needs a fixed number of rows, but got shape {}; give the Input a "
          "batch_shape",
          shape);
}

Tensors initial_states(const Tensors& inputs, const CallOptions& options) {
  refuse_keywords(options, {"initial_state"});
  require(!inputs.empty(), "takes a sequence as its first input");
  if (inputs.size() == 1) return options.initial_state;
  require(options.initial_state.empty(), "got states both as inputs and as initial_state");
  return {inputs.begin() + 1, inputs.end()};
}

Tensor obeyed_mask(const Tensors& inputs, const CallOptions& options) {
  return options.initial_state.empty() || options.mask.defined() ? mask_of(inputs[0]) : Tensor();
}

LayerList recurrent_layers() {
  return {blank<RecurrentLayer, Cell::simple>, blank<RecurrentLayer, Cell::lstm>,
          blank<RecurrentLayer, Cell::gru_reset_after>};
}

}  // namespace detail

using namespace detail;

layers::SimpleRNN::SimpleRNN(std::int64_t units, SimpleRNNOptions options)
    : Layer(configured<RecurrentLayer>(Cell::simple, units, as_lstm_options(options))) {}

layers::LSTM::LSTM(std::int64_t units, LSTMOptions options)
    : Layer(configured<RecurrentLayer>(Cell::lstm, units, std::move(options))) {}

layers::GRU::GRU(std::int64_t units, GRUOptions options)
    : Layer(configured<RecurrentLayer>(options.reset_after ? Cell::gru_reset_after : Cell::gru,
                                       units, as_lstm_options(options))) {}

}  // namespace switchyard
