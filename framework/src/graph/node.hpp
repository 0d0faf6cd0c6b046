#pragma once
// The op graph: immutable nodes, each holding its inputs.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/tensor.hpp>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/op.hpp"
#include "graph/output_types.hpp"

namespace switchyard::detail {

// The part of a graph between `parameters` and `results`. A parameter is a placeholder, or a
// captured tensor of the enclosing graph. Constants and variables are visible everywhere.
struct Function {
  Tensors parameters;
  Tensors results;
};

// Joins a body's parameter to an input of its node, or a result to an output.
struct Link {
  static constexpr int whole = -1;

  // How a link serves a body that runs many times.
  enum class Turns : std::uint8_t {
    alike,    // A parameter is the same in each turn, and a result is summed over them.
    carried,  // Result i is parameter i of the next turn. These stand first in both lists.
    sliced,   // A parameter is one entry along an axis, and a result is stacked along it.
    factor,   // Two such results in a row stand for the sum of their products, a^T b.
  };

  int place = 0;
  bool by_rows = false;     // The body has only its own rows of that tensor.
  int entry = whole;        // If that tensor is a tape: which of the body's entries.
  bool shape_only = false;  // For a result on a tape: its memory is not kept.
  Turns turns = Turns::alike;
  bool stays_listed = false;  // Whether a sum of results in Form::rows may keep that form.

  bool is_plain() const { return !by_rows && entry == whole && turns == Turns::alike; }
};

// The parameters of a traced body are the very tensors that it captured. Lowering closes it: then
// they are placeholders, and the links are all that joins it to the graph outside.
struct Body : Function {
  std::vector<Link> sources{}, targets{};  // For each parameter and result. A call needs none.
  // If not empty, the shapes no longer suit this body. It has no results, and throws this if it
  // runs.
  std::string fault{};

  std::size_t carried_count() const {
    return std::ranges::count(sources, Link::Turns::carried, &Link::turns);
  }
};

// What a node refers to outside the graph: a weight, or the layer that was called.
struct Payload {
  Payload() = default;
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  virtual ~Payload() = default;
};

// Made by new_node, in one block with its inputs and its type: on a large graph, each further block
// that a pass must visit is a cache miss.
struct Node : std::enable_shared_from_this<Node> {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const OpDef* op = nullptr;
  std::span<const Tensor> inputs;
  std::vector<Body> bodies;
  // The values of a single output, if they are known while building. The node stays what it is, so
  // that gradients still pass through it.
  std::shared_ptr<const Array> known;
  std::shared_ptr<const std::string> origin;  // The name of the layer that made it.
  OutputTypes types;
  Attributes attributes;
  std::shared_ptr<Payload> payload;
  std::uint64_t trace = 0;  // The number of the TraceScope that it was made in.

  bool is(const OpDef& def) const { return op == &def; }
  Tensor output(int index = 0) const;
  Tensors outputs() const;
  Tensors copy_of_inputs() const { return {inputs.begin(), inputs.end()}; }
};

struct TensorAccess {
  static Tensor make(std::shared_ptr<const Node> node, int output) {
    Tensor tensor;
    tensor.node_ = std::move(node);
    tensor.output_ = output;
    return tensor;
  }
  static const Node* node(const Tensor& tensor) { return tensor.node_.get(); }
  static std::shared_ptr<const Node> take_node(Tensor& tensor) { return std::move(tensor.node_); }
  static int output(const Tensor& tensor) { return tensor.output_; }
  static const Tensor* mask(const Tensor& tensor) { return tensor.mask_.get(); }
  static void set_mask(Tensor& tensor, std::shared_ptr<const Tensor> mask) {
    tensor.mask_ = std::move(mask);
  }
  // The operands as tensors of one dtype, which is at least `floor`.
  static std::pair<Tensor, Tensor> promote(const Operand& a, const Operand& b, DType floor);
};

const Node& node_of(const Tensor& tensor);
inline int output_of(const Tensor& tensor) { return TensorAccess::output(tensor); }
inline const Type& type_of(const Tensor& tensor) {
  return node_of(tensor).types[output_of(tensor)];
}
// Unlike Tensor::shape, this is not noted as a shape that a trace depends on.
inline const Dims& dims_of(const Tensor& tensor) { return type_of(tensor).shape; }

// The boolean (rows, steps) tensor that travels with a handle; undefined if none. Ops drop it.
Tensor mask_of(const Tensor& tensor);
Tensor with_mask(Tensor tensor, const Tensor& mask);

struct TensorIdentity {
  std::size_t operator()(const Tensor& tensor) const {
    return std::hash<const Node*>()(TensorAccess::node(tensor)) + output_of(tensor);
  }
  bool operator()(const Tensor& a, const Tensor& b) const { return a.is(b); }
};
template <class T>
using TensorMap = std::unordered_map<Tensor, T, TensorIdentity, TensorIdentity>;
using TensorSet = std::unordered_set<Tensor, TensorIdentity, TensorIdentity>;

// Adds an op to the graph, checking its inputs and working out its types.
Tensors apply_multi(const OpDef& op, Tensors inputs, Attributes attributes = {});
Tensor apply(const OpDef& op, Tensors inputs, Attributes attributes = {});
// A blank node, for the few ops that set their own types.
std::shared_ptr<Node> new_node(const OpDef& op, Tensors inputs);
// The tensors at some positions of a list.
Tensors pick(const Tensors& tensors, std::span<const int> positions);

// While one exists on this thread, new nodes belong to one function that is being traced.
class TraceScope {
 public:
  TraceScope();
  // For nodes that belong wherever `node` does.
  explicit TraceScope(const Node& node);
  ~TraceScope();
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;

  // Whether a node was made in the innermost scope, or in one that has opened since.
  static bool holds(const Node& node);

 private:
  std::uint64_t outer_;
};

// Names the layer that new nodes belong to, while it exists.
class OriginScope {
 public:
  explicit OriginScope(std::shared_ptr<const std::string> origin);
  // For nodes that stand for `node`, which must outlive this.
  explicit OriginScope(const Node& node);
  ~OriginScope();
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  std::shared_ptr<const std::string> origin_;
  const std::shared_ptr<const std::string>* outer_;
};

// Counts, for this thread, the reads of static facts that C++ code may have baked into a graph.
struct StaticReads {
  std::uint64_t ranks = 0;
  std::uint64_t sizes = 0;
  std::uint64_t values = 0;
};
StaticReads& static_reads();

}  // namespace switchyard::detail
