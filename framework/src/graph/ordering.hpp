#pragma once
// The walk that every pass starts with. Nothing here recurses on the length of a chain.

#include <span>

#include "graph/node.hpp"

namespace switchyard::detail {

using Nodes = std::vector<const Node*>;

// A number for each of some tensors, in one flat table: a large graph's entries would otherwise
// scatter over the heap, and cost more with its size.
class TensorNumbers {
 public:
  static constexpr int none = -1;

  int find(const Node* node, int output = 0) const;
  // False if it had a number already, which it keeps.
  bool add(const Node* node, int output, int number);

 private:
  struct Entry {
    const Node* node = nullptr;
    int output = 0;
    int number = none;
  };

  std::size_t place_of(const Node* node, int output) const;

  std::vector<Entry> entries_;
  std::size_t count_ = 0;
};

// The nodes of a function, inputs first, in an order that depends only on its structure. Its
// tensors are numbered, parameters first, so that a pass keeps what it knows in plain lists.
class Ordering {
 public:
  // `function` must outlive this.
  explicit Ordering(const Function& function);

  const Function& function() const { return function_; }
  const Nodes& nodes() const { return nodes_; }
  std::size_t size() const { return nodes_.size(); }
  std::size_t tensor_count() const { return first_outputs_.back(); }

  // For the node at a position: the numbers of its inputs, and of its first output.
  std::span<const int> inputs(std::size_t position) const {
    return {operands_.data() + first_inputs_[position], nodes_[position]->inputs.size()};
  }
  int first_output(std::size_t position) const { return first_outputs_[position]; }
  const std::vector<int>& results() const { return results_; }
  // How many nodes the first `count` results need. They stand first.
  std::size_t nodes_for_results(std::size_t count) const { return nodes_for_results_[count]; }
  // TensorNumbers::none if the function does not hold it.
  int number_of(const Tensor& tensor) const;
  // How often each tensor is an input or a result.
  std::vector<int> count_uses() const;

 private:
  const Function& function_;
  Nodes nodes_;
  TensorNumbers parameters_, made_;
  std::vector<int> operands_, first_inputs_, first_outputs_, results_;
  std::vector<std::size_t> nodes_for_results_;
};

Nodes sorted_nodes(const Function& function);
// The same, where tensors for which `is_boundary` holds are not entered.
Nodes sorted_nodes(const Tensors& results, const std::function<bool(const Tensor&)>& is_boundary);
// Visits every node, and those in bodies before the node that holds them.
void visit_nested(const Function& function, const std::function<void(const Node&)>& visit);
void visit_nested(const Ordering& ordering, const std::function<void(const Node&)>& visit);
// Whether some node in the bodies of `node`, at any depth, matches.
bool bodies_hold(const Node& node, const std::function<bool(const Node&)>& matches);
// Whether the op of `node`, or one in its bodies, has one of these flags.
inline bool has_op_with(unsigned flags, const Node& node) {
  const auto has = [&](const Node& part) { return part.op->has(flags); };
  return has(node) || bodies_hold(node, has);
}

}  // namespace switchyard::detail
