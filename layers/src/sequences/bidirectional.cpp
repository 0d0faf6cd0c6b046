#include <switchyard/ops.hpp>

#include "sequences/recurrent.hpp"

namespace switchyard {
namespace detail {
namespace {

SteppingLayer& as_recurrent(const Layer& layer) {
  auto* recurrent = layer_as<SteppingLayer>(layer);
  if (recurrent == nullptr)
    fail("needs a SimpleRNN, LSTM, GRU, ConvLSTM or RNN, got {}", describe(layer));
  return *recurrent;
}

Layer copy_of(const Layer& layer, std::string name, SteppingLayer::Weights weights) {
  Layer copy = as_recurrent(layer).copy(std::move(name), weights);
  // A file may give one to any layer, so the layer's own options need not hold it.
  state_of(copy).activity_regularizer = state_of(layer).activity_regularizer;
  return copy;
}

std::string without_prefix(const std::string& name, std::string_view prefix) {
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

class BidirectionalImpl : public BuiltinLayer {
 public:
  explicit BidirectionalImpl(Layer layer = {}, const layers::BidirectionalOptions& options = {})
      : BuiltinLayer(options),
        forward_(std::move(layer)),
        backward_(options.backward_layer),
        merge_mode_(options.merge_mode) {}

  std::string class_name() const override { return "Bidirectional"; }

  void fields(Fields& f) override {
    f.required("layer", forward_);
    f("backward_layer", backward_);
    f("merge_mode", merge_mode_);
  }

  void configure() override {
    if (merge_mode_) position_among("merge_mode", *merge_mode_, {"concat", "sum", "mul", "ave"});
    const std::string name = without_prefix(forward_.name(), "forward_");
    forward_ = copy_of(forward_, "forward_" + name, SteppingLayer::Weights::may_be_shared);
    const StepFlags ahead = as_recurrent(forward_).flags();
    if (!backward_.defined()) {
      backward_ = copy_of(forward_, "backward_" + name, SteppingLayer::Weights::own);
      as_recurrent(backward_).flags().go_backwards = !ahead.go_backwards;
    }
    const StepFlags back = as_recurrent(backward_).flags();
    require(ahead.go_backwards != back.go_backwards, "the two layers must differ in go_backwards");
    require(ahead.stateful == back.stateful && ahead.return_state == back.return_state &&
                ahead.return_sequences == back.return_sequences,
            "the two layers must agree in stateful, return_sequences and return_state");
    ahead.zero_output_for_mask = back.zero_output_for_mask = ahead.return_sequences;
    state().add_child(forward_, "forward_layer");
    state().add_child(backward_, "backward_layer");
  }

  Tensors call_with(const Tensors& inputs, const CallOptions& options) override {
    const Tensors states = initial_states(inputs, options);
    const auto middle = states.begin() + std::ssize(states) / 2;
    const Tensors x{with_mask(inputs[0], {})};
    const Tensor mask = obeyed_mask(inputs, options);
    const Tensors ahead =
        forward_.call(x, {.mask = mask, .initial_state = {states.begin(), middle}});
    const Tensors back = backward_.call(x, {.mask = mask, .initial_state = {middle, states.end()}});
    const bool has_steps = as_recurrent(forward_).flags().return_sequences;
    Tensors outputs = merged(ahead[0], has_steps ? ops::flip(back[0], 1) : back[0]);
    for (Tensor& output : outputs)
      output = with_mask(output, has_steps ? mask_of(inputs[0]) : Tensor());
    outputs.insert(outputs.end(), ahead.begin() + 1, ahead.end());
    outputs.insert(outputs.end(), back.begin() + 1, back.end());
    return outputs;
  }

 private:
  Tensors merged(const Tensor& ahead, const Tensor& back) const {
    if (!merge_mode_) return {ahead, back};
    if (merge_mode_ == "concat") return {ops::concatenate({ahead, back}, -1)};
    if (merge_mode_ == "mul") return {ahead * back};
    return {merge_mode_ == "sum" ? ahead + back : (ahead + back) / 2};
  }

  Layer forward_, backward_;
  std::optional<std::string> merge_mode_;
};

}  // namespace

LayerList bidirectional_layers() { return {blank<BidirectionalImpl>}; }

}  // namespace detail

layers::Bidirectional::Bidirectional(const Layer& layer, BidirectionalOptions options)
    : Layer(detail::configured<detail::BidirectionalImpl>(layer, std::move(options))) {}

}  // namespace switchyard
