#include "model/sequential.hpp"

#include "graph/leaves.hpp"

namespace switchyard::detail {

Tensors SequentialImpl::call(const Tensors& inputs) {
  require(!chain_.empty(), "has no layers");
  Tensors values = inputs;
  for (const Layer& layer : chain_) values = layer.call(values);
  if (!chain_input_.defined() && inputs.size() == 1 && dims_of(inputs[0]).ranked()) {
    Type type{inputs[0].dtype(), dims_of(inputs[0])};
    if (type.shape.rank() > 0 && type.shape[0] < 0) type.shape[0] = batch_rows;
    for (int axis = 1; axis < type.shape.rank(); ++axis)
      type.shape[axis] = std::max(type.shape[axis], unknown_size);
    chain_input_ = make_placeholder(type, state().name + "_input", is_text_placeholder(inputs[0]));
  }
  return values;
}

void SequentialImpl::add(const Sequential::Item& item) {
  const std::scoped_lock lock(mutex_);
  const auto& [layer, input] = parts_of(item);
  if (input.defined()) {
    require(chain_.empty() && !chain_input_.defined(), "the Input of a Sequential must come first");
    chain_input_ = chain_output_ = input;
    return;
  }
  if (chain_output_.defined()) chain_output_ = layer(chain_output_);
  state().adopt(layer);
  chain_.push_back(layer);
  graph_.reset();
  count_revision();
}

const ModelGraph& SequentialImpl::graph() {
  const std::scoped_lock lock(mutex_);
  if (graph_) return *graph_;
  require(chain_input_.defined(),
          "Sequential \"{}\" has no shape yet: give it an Input, or call it first", state().name);
  if (!chain_output_.defined()) {
    Tensor output = chain_input_;
    for (const Layer& layer : chain_) output = layer(output);
    chain_output_ = output;
  }
  graph_ = std::make_unique<ModelGraph>(Tensors{chain_input_}, Tensors{chain_output_});
  return *graph_;
}

const ModelGraph& SequentialImpl::graph_for(const Feed& x) {
  const std::scoped_lock lock(mutex_);
  if (!chain_input_.defined() && x.entries().size() == 1) {
    const Array& values = x.entries()[0].values;
    Dims shape(values.shape());
    require(shape.rank() > 0, "a Sequential needs rows, but was fed a scalar");
    shape[0] = batch_rows;
    if (values.holds_texts()) shape.back() = unknown_size;
    in_context(fmt::format("Sequential \"{}\"", state().name), [&] {
      call({make_placeholder({values.holds_texts() ? uint8 : float32, shape}, {},
                             values.holds_texts())});
    });
  }
  return graph();
}

}  // namespace switchyard::detail
