#pragma once
// Walking, tracing and copying sub-graphs. Nothing here recurses on the length of a chain.

#include <functional>
#include <optional>

#include "graph/node.hpp"

namespace switchyard::detail {

using Nodes = std::vector<const Node*>;

// The nodes behind `results`, inputs first, in an order that depends only on the structure. Tensors
// for which `is_boundary` holds are not entered, and neither are bodies.
Nodes sorted_nodes(const Tensors& results, const std::function<bool(const Tensor&)>& is_boundary);
Nodes sorted_nodes(const Function& function);
// Visits every node, and those in bodies before the node that holds them.
void visit_nested(const Function& function, const std::function<void(const Node&)>& visit);
bool contains_op(const Function& function, const OpDef& op);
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

// A call of a layer: one body, whose parameters match the inputs, and a CallSite payload. Calls
// keep the layers visible for summaries and files, and are inlined before a graph runs.
extern const OpDef call_op;

struct CallSite : Payload {
  // What ops::training() is fixed to inside the call, if anything.
  virtual std::optional<bool> fixed_training() const = 0;
};

// The first parameters of `body` take `arguments`; the rest are its captures.
Tensors make_call(Function body, Tensors arguments, std::shared_ptr<Payload> site);

}  // namespace switchyard::detail
