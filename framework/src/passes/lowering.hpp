#pragma once
// Lowering: the passes that are part of a program's meaning, and so always run. Dead code needs
// none, since a graph is only what its results reach.

#include "graph/function.hpp"
#include "passes/homes.hpp"

namespace switchyard::detail {

// Copies a function with its calls inlined, ops::training() fixed, known choices folded, and random
// ops and added losses numbered.
Function inline_calls(const Function& function, bool training, bool keeps_added_losses = true);

// Inlining uses the next two.
// The outputs of a switch, where a softmax or sigmoid that ends every branch comes after it
// instead. A loss then finds the logits, as behind any other layer.
Tensors activate_after_switch(const Node& node);
// An ops::gradients on (y, xs...), placed together with all the work between xs and y: a closed
// branch could not see that otherwise.
struct Enclosure {
  std::optional<Index> split_rows;  // Their symbol, inside a body that has only some rows.
  std::uint64_t loop_trace = 0;     // That of the innermost loop's body.
};
Tensors enclose_gradient(const Tensors& inputs, const Enclosure& enclosure);

// Takes sizes from the earliest tensor that has them, so that asking for the shape of a tensor is
// no reason to compute it.
Function detach_sizes(const Function& function);
// Takes what does not depend on a loop's variables out of it, behind a choice that it has a turn.
Function hoist_from_loops(const Function& function, bool keeps_tape);
// Gives each thread some of a loop's rows. It changes only rounding, but needs open bodies.
Function split_loops(const Function& function, int threads);
// Closes every body, and every branch with the work that only it uses inside it: see
// passes/homes.hpp.
Function close_branches(const Function& function, Sinking sinking);
// Copies what may be a view of a variable and is read while variables are written: the values of
// updates and, if asked, the results of a graph with states.
Function copy_updated_values(const Function& function, bool results_too);

// After autodiff: gives these results, which are gradients of tables, Form::rows in each run that
// only looks rows up. That decides which rows learn, so it is no mere optimisation.
Function list_gradient_rows(const Function& function, const Tensors& gradients);

}  // namespace switchyard::detail
