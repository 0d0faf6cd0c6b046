// RNN: the steps of one of Keras's cells, or a scan with any layer as its cell.
#include <switchyard/ops.hpp>

#include "base/fresh_copy.hpp"
#include "base/shapes.hpp"
#include "graph/leaves.hpp"
#include "sequences/cells.hpp"
#include "sequences/scanning.hpp"

namespace switchyard {
namespace detail {
namespace {

class RNNImpl : public ScanningLayer {
 public:
  explicit RNNImpl(Layer cell = {}, layers::RNNOptions options = {}, bool copies_cell = false)
      : ScanningLayer(options),
        cell_(std::move(cell)),
        options_(std::move(options)),
        copies_cell_(copies_cell) {}

  std::string class_name() const override { return "RNN"; }
  std::string module() const override { return stock() != nullptr ? "keras.layers" : "switchyard"; }
  StepFlags flags() override { return StepFlags::of(options_); }

  void fields(Fields& f) override {
    f.required("cell", cell_);
    f.unless_default("state_size", options_.state_size);
    flag_fields(f);
  }

  void configure() override {
    require(cell_.defined(), "needs a cell");
    for (const Index size : options_.state_size)
      require(size > 0 && std::in_range<int>(size), "a state's size cannot be {}", size);
    require(stock() == nullptr || options_.state_size.empty(), "{} has its own state_size",
            describe(cell_));
    if (!copies_cell_) state().add_child(cell_, "cell");
  }

  Layer copy(std::string name, Weights weights) const override {
    layers::RNNOptions options = options_;
    options.trainable = state().trainable;
    options.name = std::move(name);
    if (stock() != nullptr && weights == Weights::own)
      return Layer(configured<RNNImpl>(stock()->copy(), std::move(options)));
    return Layer(configured<RNNImpl>(cell_, std::move(options), weights == Weights::own));
  }

  void build(const std::vector<Shape>& shapes) override {
    ScanningLayer::build(shapes);
    if (stock() == nullptr || shapes.empty()) return;
    need_rank(Dims(shapes[0]), 3, "(rows, steps, features)");
    stock()->build_for(fixed_size(shapes[0], 2));
  }

 protected:
  std::vector<Dims> state_shapes(const Dims& /*x*/) const override {
    std::vector<Dims> shapes;
    for (const Index size : stock() != nullptr ? stock()->state_sizes() : options_.state_size)
      shapes.push_back({size});
    return shapes;
  }

  Tensors run(const Tensor& x, const Tensor& mask, const Tensors& states) override {
    if (stock() != nullptr) return stock()->run(x, mask, states, flags().for_run());
    // Only a call of the cell tells its output's shape.
    const Tensor output = run_cell(make_placeholder({x.dtype(), dims_of(x).without(1)}), states)[0];
    if (copies_cell_) {
      cell_ = fresh_copy(node_of(output));
      copies_cell_ = false;
      state().add_child(cell_, "cell");
    }
    return scan(std::bind_front(&RNNImpl::run_cell, this), output, x, mask, states);
  }

 private:
  StockCell* stock() const { return cell_.defined() ? layer_as<StockCell>(cell_) : nullptr; }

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

  Layer cell_;
  layers::RNNOptions options_;
  bool copies_cell_;  // Until the first call: only a cell that has been called can be copied.
};

}  // namespace

LayerList rnn_layers() { return {blank<RNNImpl>}; }

}  // namespace detail

layers::RNN::RNN(Layer cell, RNNOptions options)
    : Layer(detail::configured<detail::RNNImpl>(std::move(cell), std::move(options))) {}

}  // namespace switchyard
