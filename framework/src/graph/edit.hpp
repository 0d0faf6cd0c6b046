#pragma once
// Changes to a lowered graph that keep every type. Whatever they do not reach is shared, not
// copied.

#include "graph/ordering.hpp"

namespace switchyard::detail {

// The tensors that replace the outputs of `node`, given its inputs as they now are. An empty result
// keeps the op.
using Edit = std::function<Tensors(const Node& node, const Tensors& inputs)>;
using Pass = std::function<Function(const Ordering&)>;

// Bodies of the nodes that `edit` keeps go through `for_bodies`, if there is one.
Function edited(const Ordering& ordering, const Edit& edit, const Pass& for_bodies = {});
// With the same edit in all bodies.
Function edited_throughout(const Ordering& ordering, const Edit& edit);
// The results, where each parameter is replaced by its argument.
Tensors substituted(const Function& function, const Tensors& arguments);

// A node like `node` on other inputs, to be changed before it is used. No shape rule runs.
std::shared_ptr<Node> copy_node(const Node& node, Tensors inputs);
// The outputs of `node` on `inputs`: its own, if those are its inputs.
Tensors on_inputs(const Node& node, Tensors inputs);
// The same, with each body after `pass`.
Tensors with_bodies(const Node& node, const Tensors& inputs, const Pass& pass);

}  // namespace switchyard::detail
