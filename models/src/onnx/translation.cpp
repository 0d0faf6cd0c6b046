#include "onnx/translation.hpp"

#include <utility>

#include "graph/leaves.hpp"
#include "onnx/table.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail::to_onnx {
namespace {

// It has a layer's name already, so the nodes around that one leave it alone.
class NamedRefusal : public Error {
 public:
  using Error::Error;
};

Wires write_node(Builder& b, const Node& node, Wires inputs, Wire rows) {
  if (node.is(constant_op)) return {node.known ? b.constant(*node.known) : Wire()};
  // A state. The op that moves it on decides what becomes of it.
  if (node.is(variable_op)) return {b.constant(weight_of(node.output()).value)};
  const std::string outer = b.layer;
  if (node.origin) b.layer = *node.origin;
  try {
    Call call(b, node, std::move(inputs), rows);
    const OriginScope scope(node);
    Wires outputs = writer_for(*node.op)(call);
    b.layer = outer;
    return outputs;
  } catch (const NamedRefusal&) {
    throw;
  } catch (const Error& error) {
    throw NamedRefusal(fmt::format("{} \"{}\" cannot be written to ONNX: {}",
                                   b.layer.empty() ? "the op" : "the layer",
                                   b.layer.empty() ? node.op->name : b.layer, error.what()));
  }
}

}  // namespace

Wires translate(Builder& b, const Function& function, const Wires& arguments, Wire rows) {
  const Ordering ordering(function);
  Wires wires = arguments;
  wires.resize(ordering.tensor_count());
  const auto wires_at = [&](std::span<const int> numbers) {
    Wires picked;
    for (const int number : numbers) picked.push_back(wires[number]);
    return picked;
  };
  for (std::size_t i = 0; i < ordering.size(); ++i) {
    std::ranges::copy(write_node(b, *ordering.nodes()[i], wires_at(ordering.inputs(i)), rows),
                      wires.begin() + ordering.first_output(i));
  }
  return wires_at(ordering.results());
}

Call::Call(Builder& builder, const Node& written, Wires inputs, Wire row_count)
    : b(builder), node(written), in(std::move(inputs)), rows(row_count) {}

const Dims& Call::shape(int input) const {
  const Dims& sizes = dims_of(node.inputs[input]);
  require(sizes.ranked(), "its {} needs an input with a fixed number of axes", node.op->name);
  return sizes;
}

Index Call::axis(Index given) const {
  return dims_of(node.inputs[0]).ranked() ? shape().axis(given) : given;
}

Wires Call::extents(const ExtentList& list, int first_input) const {
  Wires sizes;
  for (const Index size : list.sizes)
    sizes.push_back(size == ExtentList::from_input ? in[first_input++] : b.number(size, int64));
  return sizes;
}

Wires Call::compose(const Tensors& results) {
  Function function{adopted_, results};
  Wires arguments = adopted_wires_;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (node_of(node.inputs[i]).is(constant_op)) continue;
    function.parameters.push_back(node.inputs[i]);
    arguments.push_back(in[i]);
  }
  return translate(b, fold_constants(Ordering(function)), arguments, rows);
}

Tensor Call::adopt(Wire wire, const Dims& sizes) {
  adopted_wires_.push_back(wire);
  return adopted_.emplace_back(make_placeholder({wire.dtype, sizes}));
}

}  // namespace switchyard::detail::to_onnx
