#include "sequences/cells.hpp"

#include "base/shapes.hpp"

namespace switchyard {
namespace detail {

void StockCell::build_for(Index features) {
  if (!state().built) build({Shape{None, features}});
  state().built = true;
}

Tensors StockCell::call(const Tensors& inputs) {
  require(inputs.size() == 1 + state_sizes().size(), "takes a step and {} states, got {} inputs",
          state_sizes().size(), inputs.size());
  need_rank(dims_of(inputs[0]), 2, "(rows, features)");
  return run(ops::expand_dims(inputs[0], 1), {}, {inputs.begin() + 1, inputs.end()}, {});
}

namespace {

class SingleCell : public StockCell {
 public:
  explicit SingleCell(Cell cell, Index units = 0, const layers::LSTMOptions& options = {})
      : StockCell(options), recurrence_(cell, units, options) {}

  std::string class_name() const override { return recurrence_.name() + "Cell"; }
  void fields(Fields& f) override { recurrence_.fields(f); }
  std::vector<Index> state_sizes() const override { return recurrence_.state_sizes(); }
  Index output_size() const override { return recurrence_.units; }

  void configure() override {
    recurrence_.check();
    const StepFlags given = StepFlags::of(recurrence_.options);
    require(!given.return_sequences && !given.return_state && !given.go_backwards &&
                !given.stateful && !given.zero_output_for_mask && !state().penalizes_activity(),
            "takes no activity_regularizer, and the options for a whole sequence belong to RNN");
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!shapes.empty(), "takes a step as its first input");
    recurrence_.add_weights(state(), fixed_size(shapes[0], -1));
  }

  Tensors run(const Tensor& x, const Tensor& mask, const Tensors& states,
              const RunFlags& flags) const override {
    return recurrence_.run(x, mask, states, flags);
  }

  Layer copy() const override {
    layers::LSTMOptions options = recurrence_.options;
    options.trainable = state().trainable;
    options.name = state().name;
    return Layer(configured<SingleCell>(recurrence_.cell, recurrence_.units, options));
  }

 private:
  Recurrence recurrence_;
};

class StackedCells : public StockCell {
 public:
  explicit StackedCells(std::vector<Layer> cells = {}, const LayerOptions& options = {})
      : StockCell(options), cells_(std::move(cells)) {}

  std::string class_name() const override { return "StackedRNNCells"; }
  void fields(Fields& f) override { f.required("cells", cells_); }
  Index output_size() const override { return stock(cells_.back()).output_size(); }

  void configure() override {
    require(!cells_.empty(), "needs at least one cell");
    std::map<std::string, int> counts;
    for (const Layer& cell : cells_) {
      const std::string stem = snake_case(stock(cell).class_name());
      const int number = counts[stem]++;
      state().add_child(cell,
                        number == 0 ? "cells/" + stem : fmt::format("cells/{}_{}", stem, number));
    }
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!shapes.empty(), "takes a step as its first input");
    Index features = fixed_size(shapes[0], -1);
    for (const Layer& cell : cells_) {
      stock(cell).build_for(features);
      features = stock(cell).output_size();
    }
  }

  std::vector<Index> state_sizes() const override {
    std::vector<Index> sizes;
    for (const Layer& cell : cells_)
      std::ranges::copy(stock(cell).state_sizes(), std::back_inserter(sizes));
    return sizes;
  }

  // A cell reads only those below it, so each can take all its steps before the next begins.
  Tensors run(const Tensor& x, const Tensor& mask, const Tensors& states,
              const RunFlags& flags) const override {
    const auto in_order = [&](const Tensor& steps) {
      return flags.go_backwards && steps.defined() ? ops::flip(steps, 1) : steps;
    };
    Tensors outputs{in_order(x)};
    const Tensor valid = in_order(mask);
    for (const Layer& cell : cells_) {
      const auto first = states.begin() + (std::ssize(outputs) - 1);
      const bool is_last = &cell == &cells_.back();
      const Tensors own =
          stock(cell).run(outputs[0], valid, {first, first + std::ssize(stock(cell).state_sizes())},
                          {.return_sequences = !is_last || flags.return_sequences,
                           .zero_output_for_mask = flags.zero_output_for_mask});
      outputs[0] = own[0];
      outputs.insert(outputs.end(), own.begin() + 1, own.end());
    }
    return outputs;
  }

  Layer copy() const override {
    std::vector<Layer> cells;
    for (const Layer& cell : cells_) cells.push_back(stock(cell).copy());
    return Layer(configured<StackedCells>(cells, LayerOptions{state().trainable, state().name}));
  }

 private:
  static StockCell& stock(const Layer& layer) {
    auto* cell = layer_as<StockCell>(layer);
    if (cell == nullptr)
      fail("holds {}, which is not a SimpleRNNCell, LSTMCell or GRUCell", describe(layer));
    return *cell;
  }

  std::vector<Layer> cells_;
};

}  // namespace

LayerList cell_layers() {
  return {blank<SingleCell, Cell::simple>, blank<SingleCell, Cell::lstm>,
          blank<SingleCell, Cell::gru_reset_after>, blank<StackedCells>};
}

}  // namespace detail

using namespace detail;

layers::SimpleRNNCell::SimpleRNNCell(std::int64_t units, SimpleRNNOptions options)
    : Layer(configured<SingleCell>(Cell::simple, units, as_lstm_options(options))) {}

layers::LSTMCell::LSTMCell(std::int64_t units, LSTMOptions options)
    : Layer(configured<SingleCell>(Cell::lstm, units, std::move(options))) {}

layers::GRUCell::GRUCell(std::int64_t units, GRUOptions options)
    : Layer(configured<SingleCell>(options.reset_after ? Cell::gru_reset_after : Cell::gru, units,
                                   as_lstm_options(options))) {}

layers::StackedRNNCells::StackedRNNCells(std::vector<Layer> cells, LayerOptions options)
    : Layer(configured<StackedCells>(std::move(cells), std::move(options))) {}

}  // namespace switchyard
