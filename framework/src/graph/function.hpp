#pragma once
// Tracing and copying sub-graphs, where types may change. See graph/edit.hpp for where they do not.

#include <functional>
#include <optional>

#include "graph/ordering.hpp"

namespace switchyard::detail {

// Runs `build` and wraps what it made. Older tensors that it used follow `parameters` as captures.
Function trace(Tensors parameters, const std::function<Tensors()>& build);

// Makes the outputs that stand for `node` in a copy, given the inputs there.
using Rewrite = std::function<Tensors(const Node& node, Tensors inputs)>;

// Copies a function onto `arguments`, one `rewrite` for each node.
Tensors replay(const Function& function, const Tensors& arguments, const Rewrite& rewrite);
Tensors replay(const Function& function, const Tensors& arguments);
// The same op on other inputs. Nodes in its bodies go through `rewrite`.
Tensors clone_node(const Node& node, Tensors inputs, const Rewrite& rewrite);
Tensors clone_node(const Node& node, Tensors inputs);

// Collects the inputs of a node with bodies, each once.
class BodyInputs {
 public:
  explicit BodyInputs(const Tensor& first) { place_of(first); }

  int place_of(const Tensor& tensor);
  const Tensors& list() const { return list_; }

 private:
  Tensors list_;
  TensorNumbers places_;
};

// A call of a layer: one body, whose parameters match the inputs, and a CallSite payload. Calls
// keep the layers visible for summaries and files, and are inlined before a graph runs.
extern const OpDef call_op;

struct CallSite : Payload {
  // What ops::training() is fixed to inside the call, if anything.
  virtual std::optional<bool> fixed_training() const = 0;

  std::size_t arguments = 0;  // The inputs that are not captures.
};

// The first parameters of `body` take `arguments`; the rest are its captures.
Tensors make_call(Function body, Tensors arguments, std::shared_ptr<Payload> site);

}  // namespace switchyard::detail
