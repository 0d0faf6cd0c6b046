#include <switchyard/ops/arrays.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "passes/free_sizes.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

class SizeDetacher {
 public:
  Tensors operator()(const Node& node, Tensors inputs) {
    if (node.known && !is_global(node) && !is_real(node.types[0].dtype))
      return {make_constant(*node.known)};
    if (node.is(dim_op) && counts_rows(node.types[0].symbol) && has_counted_rows(inputs[0]))
      return {dim(source_of_rows(inputs[0]), 0)};
    if (node.is(dim_op) && node.types[0].symbol == unknown_size && dims_of(inputs[0]).ranked()) {
      const int axis = dims_of(inputs[0]).axis(node.attributes.as<AlongAxis>().axis);
      if (dims_of(inputs[0])[axis] == unknown_size) return {free_sizes_.size_of(inputs[0], axis)};
    }
    const bool is_detachable = node.is(broadcast_like_op) && has_counted_rows(inputs[1]) &&
                               std::ranges::count_if(dims_of(inputs[1]), is_rows) == 1;
    Tensors outputs = is_detachable ? Tensors{ops::broadcast_to(inputs[0], shape_of(inputs[1]))}
                                    : clone_node(node, std::move(inputs), std::ref(*this));
    // A conditional that has folded gives tensors that were followed already.
    if (node.bodies.empty()) free_sizes_.follow(node_of(outputs[0]));
    return outputs;
  }

 private:
  static bool has_counted_rows(const Tensor& x) { return has_rows(x) && !is_merged(dims_of(x)[0]); }

  ops::Extents shape_of(const Tensor& x) {
    ops::Extents shape{dim(source_of_rows(x), 0)};
    for (int axis = 1; axis < dims_of(x).rank(); ++axis) {
      const Index size = dims_of(x)[axis];
      shape.push_back(size >= 0 ? ops::Extent(size) : free_sizes_.size_of(x, axis));
    }
    return shape;
  }

  // Goes back through work that treats rows apart, to the first tensor with the same rows.
  Tensor source_of_rows(Tensor x) {
    const Index rows = dims_of(x)[0];
    Tensors path;
    while (!sources_.contains(x)) {
      path.push_back(x);
      const Node& node = node_of(x);
      const auto earlier = std::ranges::find_if(node.inputs, has_rows);
      if (earlier == node.inputs.end() || !runs_on_some_rows(node, rows)) {
        sources_[x] = x;
      } else {
        x = Tensor(*earlier);
      }
    }
    Tensor source = sources_[x];
    // Where the path ends among merged rows, the last tensor before them serves.
    for (auto step = path.rbegin(); step != path.rend(); ++step) {
      if (dims_of(source)[0] != rows) source = *step;
      sources_[*step] = source;
    }
    return source;
  }

  TensorMap<Tensor> sources_;
  FreeSizes free_sizes_;
};

}  // namespace

Function detach_sizes(const Function& function) {
  SizeDetacher detacher;
  return {function.parameters, replay(function, function.parameters, std::ref(detacher))};
}

}  // namespace switchyard::detail
