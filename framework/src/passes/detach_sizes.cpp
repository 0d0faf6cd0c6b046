#include <switchyard/ops/arrays.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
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
    if (node.is(broadcast_like_op) && has_counted_rows(inputs[1])) {
      const Dims row = dims_of(inputs[1]).without(0);
      if (row.known()) {
        ops::Extents shape(row.begin(), row.end());
        shape.insert(shape.begin(), dim(source_of_rows(inputs[1]), 0));
        return {ops::broadcast_to(inputs[0], shape)};
      }
    }
    return clone_node(node, std::move(inputs), std::ref(*this));
  }

 private:
  static bool has_counted_rows(const Tensor& x) { return has_rows(x) && !is_merged(dims_of(x)[0]); }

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
};

}  // namespace

Function detach_sizes(const Function& function) {
  SizeDetacher detacher;
  return {function.parameters, replay(function, function.parameters, std::ref(detacher))};
}

}  // namespace switchyard::detail
