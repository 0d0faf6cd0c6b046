#include "sequences/recurrent.hpp"

namespace switchyard {
namespace detail {
namespace {

// SimpleRNN, LSTM and GRU.
class RecurrentLayer : public SteppingLayer {
 public:
  explicit RecurrentLayer(Cell cell, Index units = 0, const layers::LSTMOptions& options = {})
      : SteppingLayer(options), recurrence_(cell, units, options) {}

  std::string class_name() const override { return recurrence_.name(); }
  StepFlags flags() override { return StepFlags::of(recurrence_.options); }
  void configure() override { recurrence_.check(); }

  void fields(Fields& f) override {
    recurrence_.fields(f);
    flag_fields(f);
    f.ignored("use_cudnn");
  }

  Layer copy(std::string name, Weights /*weights*/) const override {
    layers::LSTMOptions options = recurrence_.options;
    options.trainable = state().trainable;
    options.name = std::move(name);
    return Layer(configured<RecurrentLayer>(recurrence_.cell, recurrence_.units, options));
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!shapes.empty(), "takes a sequence as its first input");
    const Shape& shape = shapes[0];
    require(shape.rank() == 3, "needs an input of shape (rows, steps, features), got {}", shape);
    const Index features = fixed_size(shape, 2);
    add_states(shape, std::vector(recurrence_.state_sizes().size(), Dims{recurrence_.units}));
    recurrence_.add_weights(add_weight_holder(state()), features);
  }

  Tensors call_with(const Tensors& inputs, const CallOptions& options) override {
    const Tensors states = initial_states(inputs, options);
    return finished(recurrence_.run(inputs[0], obeyed_mask(inputs, options),
                                    states.empty() ? kept_states() : states, flags().for_run()),
                    inputs[0]);
  }

 private:
  Recurrence recurrence_;
};

}  // namespace

void SteppingLayer::flag_fields(Fields& f) {
  const StepFlags own = flags();
  f("return_sequences", own.return_sequences);
  f("return_state", own.return_state);
  f("go_backwards", own.go_backwards);
  f("stateful", own.stateful);
  f("zero_output_for_mask", own.zero_output_for_mask);
  f.fixed("time_major", false);
  f.ignored("unroll");
}

Tensors SteppingLayer::finished(Tensors outputs, const Tensor& input) {
  const Tensors last(outputs.begin() + 1, outputs.end());
  if (!flags().return_state) outputs.resize(1);
  // The update must happen whichever output is used.
  for (Tensor& output : outputs) {
    for (std::size_t i = 0; i < states_.size(); ++i)
      output = with_state(output, states_[i], last[i]);
  }
  if (flags().return_sequences) outputs[0] = with_mask(outputs[0], mask_of(input));
  return outputs;
}

void SteppingLayer::add_states(const Shape& input, const std::vector<Dims>& rows) {
  states_.clear();
  if (!flags().stateful) return;
  require(input.rank() > 0 && input[0].known(),
          "is stateful, so it needs a fixed number of rows, but got shape {}; give the Input a "
          "batch_shape",
          input);
  for (const Dims& row : rows) {
    states_.emplace_back(Array::zeros(row.with_inserted(0, input[0]).to_shape()),
                         VariableOptions{false, state().name + "/state"});
  }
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
