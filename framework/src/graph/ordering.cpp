#include "graph/ordering.hpp"

#include <utility>

namespace switchyard::detail {
namespace {

// Calls finish(node) for each node behind `result`, inputs first. `skips` is asked once about each
// input as it is met, and finish(node) must make it true of that node's outputs.
template <class Skips, class Finish>
void walk_back(const Tensor& result, std::vector<std::pair<const Tensor*, std::size_t>>& path,
               const Skips& skips, const Finish& finish) {
  if (!skips(result)) path.emplace_back(&result, 0);
  while (!path.empty()) {
    auto& [tensor, next] = path.back();
    const Node& node = node_of(*tensor);
    if (next == node.inputs.size()) {
      finish(*tensor);
      path.pop_back();
    } else if (const Tensor& input = node.inputs[next++]; !skips(input)) {
      path.emplace_back(&input, 0);
    }
  }
}

}  // namespace

std::size_t TensorNumbers::place_of(const Node* node, int output) const {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const std::size_t mask = entries_.size() - 1;
  std::size_t place = (reinterpret_cast<std::uintptr_t>(node) + output) * golden_ratio >> 32 & mask;
  while (entries_[place].node != nullptr &&
         (entries_[place].node != node || entries_[place].output != output)) {
    place = (place + 1) & mask;
  }
  return place;
}

int TensorNumbers::find(const Node* node, int output) const {
  return entries_.empty() ? none : entries_[place_of(node, output)].number;
}

bool TensorNumbers::add(const Node* node, int output, int number) {
  if (2 * count_ >= entries_.size()) {
    const std::size_t size = std::max<std::size_t>(16, 2 * entries_.size());
    for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(size))) {
      if (entry.node != nullptr) entries_[place_of(entry.node, entry.output)] = entry;
    }
  }
  Entry& entry = entries_[place_of(node, output)];
  if (entry.node != nullptr) return false;
  entry = {node, output, number};
  ++count_;
  return true;
}

Ordering::Ordering(const Function& function) : function_(function), nodes_for_results_{0} {
  int count = 0;
  for (const Tensor& parameter : function.parameters)
    parameters_.add(&node_of(parameter), output_of(parameter), count++);
  // The numbers of the inputs met so far wait in results_, until their node takes them.
  const auto is_numbered = [&](const Tensor& tensor) {
    const int number = number_of(tensor);
    if (number != TensorNumbers::none) results_.push_back(number);
    return number != TensorNumbers::none;
  };
  const auto finish = [&](const Tensor& tensor) {
    const Node& node = node_of(tensor);
    const auto inputs = results_.end() - std::ssize(node.inputs);
    nodes_.push_back(&node);
    first_inputs_.push_back(static_cast<int>(operands_.size()));
    first_outputs_.push_back(count);
    operands_.insert(operands_.end(), inputs, results_.end());
    results_.erase(inputs, results_.end());
    results_.push_back(count + output_of(tensor));
    made_.add(&node, 0, count);
    count += static_cast<int>(node.types.size());
  };
  std::vector<std::pair<const Tensor*, std::size_t>> path;
  for (const Tensor& result : function.results) {
    walk_back(result, path, is_numbered, finish);
    nodes_for_results_.push_back(nodes_.size());
  }
  first_outputs_.push_back(count);
}

int Ordering::number_of(const Tensor& tensor) const {
  const Node* node = &node_of(tensor);
  const int parameter = parameters_.find(node, output_of(tensor));
  if (parameter != TensorNumbers::none) return parameter;
  const int first = made_.find(node);
  return first == TensorNumbers::none ? first : first + output_of(tensor);
}

std::vector<int> Ordering::count_uses() const {
  std::vector<int> uses(tensor_count());
  for (const int number : operands_) ++uses[number];
  for (const int number : results_) ++uses[number];
  return uses;
}

Nodes sorted_nodes(const Function& function) { return Ordering(function).nodes(); }

Nodes sorted_nodes(const Tensors& results, const std::function<bool(const Tensor&)>& is_boundary) {
  Nodes order;
  TensorNumbers seen;
  const auto skips = [&](const Tensor& tensor) {
    return is_boundary(tensor) || seen.find(&node_of(tensor)) != TensorNumbers::none;
  };
  const auto finish = [&](const Tensor& tensor) {
    seen.add(order.emplace_back(&node_of(tensor)), 0, 0);
  };
  std::vector<std::pair<const Tensor*, std::size_t>> path;
  for (const Tensor& result : results) walk_back(result, path, skips, finish);
  return order;
}

void visit_nested(const Function& function, const std::function<void(const Node&)>& visit) {
  visit_nested(Ordering(function), visit);
}

void visit_nested(const Ordering& ordering, const std::function<void(const Node&)>& visit) {
  for (const Node* node : ordering.nodes()) {
    for (const Function& body : node->bodies) visit_nested(body, visit);
    visit(*node);
  }
}

bool bodies_hold(const Node& node, const std::function<bool(const Node&)>& matches) {
  bool found = false;
  for (const Function& body : node.bodies)
    visit_nested(body, [&](const Node& inner) { found = found || matches(inner); });
  return found;
}

}  // namespace switchyard::detail
