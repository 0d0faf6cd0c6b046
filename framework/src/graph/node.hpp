#pragma once
// The op graph: immutable nodes, each holding its inputs.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/tensor.hpp>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/op.hpp"

namespace switchyard::detail {

// The part of a graph between `parameters` and `results`. A parameter is a placeholder, or a
// captured tensor of the enclosing graph. Constants and variables are visible everywhere.
struct Function {
  Tensors parameters;
  Tensors results;
};

// What a node refers to outside the graph: a weight, or the layer that was called.
struct Payload {
  Payload() = default;
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  virtual ~Payload() = default;
};

struct Node : std::enable_shared_from_this<Node> {
  const OpDef* op = nullptr;
  Attributes attributes;
  Tensors inputs;
  std::vector<Type> types;       // Of the outputs.
  std::vector<Function> bodies;  // Of a call or a switch.
  std::shared_ptr<Payload> payload;
  // The values of a single output, if they are known while building. The node stays what it is, so
  // that gradients still pass through it.
  std::optional<Array> known;
  std::shared_ptr<const std::string> origin;  // The name of the layer that made it.
  std::uint64_t id = 0;                       // Grows with time.

  bool is(const OpDef& def) const { return op == &def; }
  Tensor output(int index = 0) const;
  Tensors outputs() const;
};

struct TensorAccess {
  static Tensor make(std::shared_ptr<const Node> node, int output) {
    Tensor tensor;
    tensor.node_ = std::move(node);
    tensor.output_ = output;
    return tensor;
  }
  static const Node* node(const Tensor& tensor) { return tensor.node_.get(); }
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
Tensors apply_multi(const OpDef& op, Tensors inputs, Attributes attributes = {},
                    std::shared_ptr<Payload> payload = nullptr);
Tensor apply(const OpDef& op, Tensors inputs, Attributes attributes = {},
             std::shared_ptr<Payload> payload = nullptr);
// A blank node, for the few ops that set their own types.
std::shared_ptr<Node> new_node(const OpDef& op, Tensors inputs);
// The id that the next node will get.
std::uint64_t next_node_id();

// Names the layer that new nodes belong to, while it exists.
class OriginScope {
 public:
  explicit OriginScope(std::shared_ptr<const std::string> origin);
  ~OriginScope();
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  std::shared_ptr<const std::string> outer_;
};

// Counts, for this thread, the reads of static facts that C++ code may have baked into a graph.
struct StaticReads {
  std::uint64_t ranks = 0;
  std::uint64_t sizes = 0;
  std::uint64_t values = 0;
};
StaticReads& static_reads();

}  // namespace switchyard::detail
