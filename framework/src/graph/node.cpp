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

// Lets go of all that may lead to other nodes. A list instead of recursion keeps long chains off
// the stack.
void release(Node& node, std::span<Tensor> inputs) {
  using List = std::vector<std::shared_ptr<const void>>;
  constinit thread_local List* pending = nullptr;
  List own;
  const bool is_outermost = pending == nullptr;
  if (is_outermost) pending = &own;
  const auto hand_over = [](std::shared_ptr<const void> held) {
    if (held) pending->push_back(std::move(held));
  };
  for (Tensor& input : inputs) hand_over(TensorAccess::take_node(input));
  for (Body& body : node.bodies) {
    for (Tensors* tensors : {&body.parameters, &body.results}) {
      for (Tensor& tensor : *tensors) hand_over(TensorAccess::take_node(tensor));
    }
  }
  hand_over(std::move(node.payload));
  if (!is_outermost) return;
  while (!own.empty()) {
    const std::shared_ptr<const void> last = std::move(own.back());
    own.pop_back();
  }
  pending = nullptr;
}

template <class List>
struct HeldInputs {
  List held;
};

// The inputs come first, next to the count of handles and to what every walk reads.
template <class List>
struct NodeWith final : HeldInputs<List>, Node {
  explicit NodeWith(List given) : HeldInputs<List>{std::move(given)} { inputs = this->held; }
  NodeWith(const NodeWith&) = delete;
  NodeWith& operator=(const NodeWith&) = delete;
  ~NodeWith() { release(*this, this->held); }
};

template <std::size_t count = 0>
std::shared_ptr<Node> node_with(Tensors& inputs) {
  constexpr std::size_t most_in_place = 5;
  if constexpr (count > most_in_place) {
    return std::make_shared<NodeWith<Tensors>>(std::move(inputs));
  } else {
    if (inputs.size() != count) return node_with<count + 1>(inputs);
    std::array<Tensor, count> held;
    std::ranges::move(inputs, held.begin());
    return std::make_shared<NodeWith<decltype(held)>>(std::move(held));
  }
}

void infer_types(Node& node) {
  std::vector<Value> values(node.inputs.size());
  std::vector<Value*> pointers;
  for (std::size_t i = 0; i < values.size(); ++i) {
    static_cast<Type&>(values[i]) = type_of(node.inputs[i]);
    const auto& known = node_of(node.inputs[i]).known;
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
  for (Tensor& input : inputs) TensorAccess::set_mask(input, nullptr);
  std::shared_ptr<Node> node = node_with(inputs);
  node->op = &op;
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
  if (std::optional<Array> value = evaluate_if_known(*node, largest_known_value))
    node->known = std::make_shared<const Array>(*std::move(value));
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
