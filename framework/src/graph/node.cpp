#include "graph/node.hpp"

#include <atomic>
#include <utility>

#include "graph/budget.hpp"
#include "graph/evaluate.hpp"

namespace switchyard::detail {
namespace {

// Enough for indices, predicates and sizes. Larger constants are folded when a plan is made.
constexpr Index largest_known_value = 64;

// None of these has a destructor, so graphs can still be made while the program exits.
constinit std::atomic<std::uint64_t> trace_count{0};
constinit thread_local std::uint64_t current_trace = 0;
constinit thread_local const std::shared_ptr<const std::string>* current_origin = nullptr;

// Deleting a node releases its inputs. A list instead of recursion keeps long chains off the stack.
void delete_node(Node* node) {
  thread_local std::vector<Node*>* pending = nullptr;
  if (pending != nullptr) return pending->push_back(node);
  std::vector<Node*> list;
  pending = &list;
  delete node;
  while (!list.empty()) {
    Node* next = list.back();
    list.pop_back();
    delete next;
  }
  pending = nullptr;
}

void infer_types(Node& node) {
  std::vector<Value> values(node.inputs.size());
  std::vector<Value*> pointers;
  for (std::size_t i = 0; i < values.size(); ++i) {
    static_cast<Type&>(values[i]) = type_of(node.inputs[i]);
    const std::optional<Array>& known = node_of(node.inputs[i]).known;
    if (known) values[i].data = const_cast<void*>(known->data());
    pointers.push_back(&values[i]);
  }
  node.types.assign(
      node.op->outputs == one_for_each_further_input ? values.size() - 1 : node.op->outputs,
      {values.empty() ? float32 : values[0].dtype, Dims::unranked()});
  Inference inference{pointers, node.types, node.attributes};
  try {
    node.op->infer(inference);
  } catch (const UnknownRank&) {
    for (Type& type : node.types) type.shape = Dims::unranked();
  }
  for (const Type& type : node.types) check_bounded(type.shape);
}

}  // namespace

Tensor Node::output(int index) const { return TensorAccess::make(shared_from_this(), index); }

Tensors Node::outputs() const {
  Tensors tensors;
  for (std::size_t i = 0; i < types.size(); ++i) tensors.push_back(output(static_cast<int>(i)));
  return tensors;
}

const Node& node_of(const Tensor& tensor) {
  require(tensor.defined(), "this Tensor is undefined: nothing was assigned to it");
  return *TensorAccess::node(tensor);
}

Tensor mask_of(const Tensor& tensor) {
  const Tensor* mask = TensorAccess::mask(tensor);
  return mask != nullptr ? *mask : Tensor();
}

Tensor with_mask(Tensor tensor, const Tensor& mask) {
  TensorAccess::set_mask(tensor, mask.defined() ? std::make_shared<const Tensor>(mask) : nullptr);
  return tensor;
}

std::shared_ptr<Node> new_node(const OpDef& op, Tensors inputs) {
  NodeBudget::spend();
  std::shared_ptr<Node> node(new Node, delete_node);
  node->op = &op;
  node->inputs = std::move(inputs);
  for (Tensor& input : node->inputs) TensorAccess::set_mask(input, nullptr);
  if (current_origin != nullptr) node->origin = *current_origin;
  node->trace = current_trace;
  return node;
}

Tensors apply_multi(const OpDef& op, Tensors inputs, Attributes attributes) {
  const std::shared_ptr<Node> node = new_node(op, std::move(inputs));
  node->attributes = std::move(attributes);
  in_context(op.name, [&] {
    const Index count = std::ssize(node->inputs);
    require(op.infer != nullptr, "is not an op that takes only inputs and attributes");
    require(count >= op.min_inputs && count <= op.max_inputs, "cannot take {} inputs", count);
    checking_shapes([&] { infer_types(*node); });
  });
  node->known = evaluate_if_known(*node, largest_known_value);
  return node->outputs();
}

Tensor apply(const OpDef& op, Tensors inputs, Attributes attributes) {
  return apply_multi(op, std::move(inputs), std::move(attributes))[0];
}

Tensors pick(const Tensors& tensors, std::span<const int> positions) {
  Tensors picked;
  picked.reserve(positions.size());
  for (const int position : positions) picked.push_back(tensors[position]);
  return picked;
}

TraceScope::TraceScope() : outer_(std::exchange(current_trace, ++trace_count)) {}

TraceScope::TraceScope(const Node& node) : outer_(std::exchange(current_trace, node.trace)) {}

TraceScope::~TraceScope() { current_trace = outer_; }

bool TraceScope::holds(const Node& node) { return node.trace >= current_trace; }

OriginScope::OriginScope(std::shared_ptr<const std::string> origin)
    : origin_(std::move(origin)), outer_(current_origin) {
  if (origin_) current_origin = &origin_;
}

OriginScope::OriginScope(const Node& node) : outer_(current_origin) {
  if (node.origin) current_origin = &node.origin;
}

OriginScope::~OriginScope() { current_origin = outer_; }

StaticReads& static_reads() {
  thread_local StaticReads reads;
  return reads;
}

}  // namespace switchyard::detail
