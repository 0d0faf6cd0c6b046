// RNN: a scan over the steps, with any layer as its cell.
#include <switchyard/ops.hpp>

#include "base/fresh_copy.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"
#include "sequences/recurrent.hpp"

namespace switchyard {
namespace detail {
namespace {

Tensor zeros_for_rows(const Tensor& x, const Dims& row, DType dtype) {
  ops::Extents shape{dim(x, 0)};
  shape.insert(shape.end(), row.begin(), row.end());
  return ops::zeros(shape, dtype);
}

// The reverse of ops::as_rows.
Tensor with_rows_of(const Tensor& original, const Tensor& x) {
  ops::Extents shape = extents_of(x);
  shape[0] = dim(original, 0);
  return ops::reshape(x, shape);
}

class OwnCellLayer : public SteppingLayer {
 public:
  explicit OwnCellLayer(Layer cell = {}, layers::RNNOptions options = {}, bool copies_cell = false)
      : SteppingLayer(options),
        cell_(std::move(cell)),
        options_(std::move(options)),
        copies_cell_(copies_cell) {}

  std::string class_name() const override { return "RNN"; }
  std::string module() const override { return "switchyard"; }
  StepFlags flags() override { return StepFlags::of(options_); }

  void fields(Fields& f) override {
    f.required("cell", cell_);
    f("state_size", options_.state_size);
    f("return_sequences", options_.return_sequences);
    f("return_state", options_.return_state);
    f("go_backwards", options_.go_backwards);
    f("stateful", options_.stateful);
    f("zero_output_for_mask", options_.zero_output_for_mask);
  }

  void configure() override {
    require(cell_.defined(), "needs a cell");
    for (const Index size : options_.state_size)
      require(size > 0 && std::in_range<int>(size), "a state's size cannot be {}", size);
    if (!copies_cell_) state().add_child(cell_, "cell");
  }

  Layer copy(std::string name, Weights weights) const override {
    layers::RNNOptions options = options_;
    options.trainable = state().trainable;
    options.name = std::move(name);
    return Layer(configured<OwnCellLayer>(cell_, std::move(options), weights == Weights::own));
  }

  void build(const std::vector<Shape>& shapes) override {
    if (!options_.stateful || shapes.empty()) return;
    check_fixed_rows(shapes[0]);
    for (const Index size : options_.state_size) {
      states_.emplace_back(Array::zeros({shapes[0][0], size}),
                           VariableOptions{false, state().name + "/state"});
    }
  }

  Tensors call_with(const Tensors& inputs, const CallOptions& options) override {
    Tensors carried = initial_states(inputs, options);
    const Tensor& x = inputs[0];
    require(dims_of(x).rank() >= 2, "needs an input of shape (rows, steps, ...), got {}",
            dims_of(x));
    if (carried.empty()) carried = default_states(x);
    require(carried.size() == options_.state_size.size() || options_.state_size.empty(),
            "has {} states, but got {}", options_.state_size.size(), carried.size());
    const auto [last, stacked] = scan(with_mask(x, {}), obeyed_mask(inputs, options), carried);
    Tensors outputs = last;
    if (options_.return_sequences)
      outputs[0] = options_.go_backwards ? ops::flip(stacked[0], 1) : stacked[0];
    if (!options_.return_state) outputs.resize(1);
    for (Tensor& output : outputs) {
      for (std::size_t i = 0; i < states_.size(); ++i)
        output = with_state(output, states_[i], last[i + 1]);
    }
    if (options_.return_sequences) outputs[0] = with_mask(outputs[0], mask_of(x));
    return outputs;
  }

 private:
  // The carried values are the last output, then the states.
  ops::Scanned scan(const Tensor& x, const Tensor& mask, Tensors states) {
    require(!mask.defined() || dims_of(mask).rank() == 2,
            "needs a mask of shape (rows, steps), got {}", mask.defined() ? dims_of(mask) : Dims());
    // Only rows can leave out their masked steps.
    if (mask.defined() && !has_rows(x)) {
      std::ranges::transform(states, states.begin(), ops::as_rows);
      ops::Scanned scanned = scan(ops::as_rows(x), ops::as_rows(mask), states);
      for (Tensor& y : scanned.carried) y = with_rows_of(x, y);
      for (Tensor& y : scanned.stacked) y = with_rows_of(x, y);
      return scanned;
    }
    states.insert(states.begin(), first_output(x, states));
    return ops::scan([&](const Tensors& now) { return step(now, std::ssize(states)); }, states,
                     mask.defined() ? Tensors{x, mask} : Tensors{x},
                     {.axis = 1, .reverse = options_.go_backwards});
  }

  Tensors default_states(const Tensor& x) const {
    if (options_.stateful) return {states_.begin(), states_.end()};
    Tensors zeros;
    for (const Index size : options_.state_size)
      zeros.push_back(zeros_for_rows(x, {size}, x.dtype() == float64 ? float64 : float32));
    return zeros;
  }

  Tensors run_cell(const Tensor& slice, Tensors states) const {
    states.insert(states.begin(), slice);
    const auto call = [&] { return cell_.call(states); };
    Tensors results =
        states.size() > 1 ? call() : in_context("with no state_size or initial state", call);
    require(results.size() == states.size(),
            "the cell must return its output and {} states, but returns {} tensors; see state_size",
            states.size() - 1, results.size());
    for (std::size_t i = 1; i < results.size(); ++i) {
      require(compatible(dims_of(results[i]), dims_of(states[i])),
              "state {} has shape {}, but the cell returns shape {}", i - 1, dims_of(states[i]),
              dims_of(results[i]));
      if (is_real(results[i].dtype()) && is_real(states[i].dtype()))
        results[i] = cast_to(results[i], states[i].dtype());
    }
    return results;
  }

  // What stands for the output before any step. Only a call of the cell tells its shape.
  Tensor first_output(const Tensor& x, const Tensors& states) {
    const Tensor output = run_cell(make_placeholder({x.dtype(), dims_of(x).without(1)}), states)[0];
    if (copies_cell_) {
      cell_ = fresh_copy(node_of(output));
      copies_cell_ = false;
      state().add_child(cell_, "cell");
    }
    const Dims& shape = dims_of(output);
    require(shape.rank() > 0 && shape.without(0).known(),
            "the cell's output needs rows and fixed sizes, but has shape {}", shape);
    return zeros_for_rows(x, shape.without(0), output.dtype());
  }

  // `now` is the last output and the states, then the step and any mask.
  Tensors step(const Tensors& now, Index carried) const {
    Tensors kept(now.begin(), now.begin() + carried);
    const auto take = [&] { return run_cell(now[carried], {kept.begin() + 1, kept.end()}); };
    const bool is_masked = std::ssize(now) > carried + 1;
    if (is_masked && options_.zero_output_for_mask) kept[0] = ops::zeros_like(kept[0]);
    const auto keep = [&] { return kept; };
    Tensors results =
        is_masked ? ops::multi::cond(now.back(), take, keep, {std::string(hidden_switch)}) : take();
    if (options_.return_sequences) results.push_back(results[0]);
    return results;
  }

  Layer cell_;
  layers::RNNOptions options_;
  bool copies_cell_;  // Until the first call: only a cell that has been called can be copied.
  std::vector<Variable> states_;  // If stateful.
};

}  // namespace

LayerList own_cell_layers() { return {blank<OwnCellLayer>}; }

}  // namespace detail

layers::RNN::RNN(Layer cell, RNNOptions options)
    : Layer(detail::configured<detail::OwnCellLayer>(std::move(cell), std::move(options))) {}

}  // namespace switchyard
