#include "autodiff/autodiff.hpp"

#include <switchyard/ops/arrays.hpp>

#include "autodiff/backward_sweep.hpp"
#include "ops/gradients.hpp"
#include "ops/presence.hpp"

namespace switchyard::detail {
namespace {

// Undefined where no route leads from the first result to that tensor.
Tensors gradients_of(const Ordering& ordering, const Tensors& xs, AddedLosses losses,
                     Tapings& tapings) {
  const BackwardSweep::Wanted wanted(xs);
  BackwardSweep sweep(ordering, wanted, losses);
  const Tensor& y = ordering.function().results[0];
  sweep.add(y, ops::ones_like(y));
  sweep.run();
  tapings = sweep.tapings();
  Tensors gradients;
  for (const Tensor& x : xs) gradients.push_back(sweep.total(x));
  return gradients;
}

Tensors expanded(const Tensors& inputs, Tapings& tapings) {
  const Tensors xs(inputs.begin() + 1, inputs.end());
  Tensors results =
      gradients_of(Ordering(Function{{}, {inputs[0]}}), xs, AddedLosses::ignored, tapings);
  for (std::size_t i = 0; i < xs.size(); ++i)
    results[i] = results[i].defined() ? or_zeros(results[i], xs[i]) : ops::zeros_like(xs[i]);
  return results;
}

}  // namespace

Differentiated differentiate(const Ordering& ordering, const Tensors& xs) {
  Tapings tapings;
  Differentiated result{ordering.function(), {}};
  for (const Tensor& gradient : gradients_of(ordering, xs, AddedLosses::included, tapings)) {
    result.places.emplace_back();
    if (!gradient.defined()) continue;
    result.places.back() = result.function.results.size();
    result.function.results.push_back(gradient);
  }
  result.function = with_tapes(result.function, tapings);
  return result;
}

Function expand_gradients(const Function& function) {
  Function graph = function;
  for (;;) {
    // Once a gradient has taped a node, the later ones wait until that is in place.
    Tapings tapings;
    const Function next = edited(Ordering(graph), [&](const Node& node, const Tensors& inputs) {
      if (!tapings.empty()) return Tensors();
      if (node.is(gradient_op)) return expanded(inputs, tapings);
      if (node.bodies.empty()) return Tensors();
      return with_bodies(node, inputs,
                         [](const Ordering& body) { return expand_gradients(body.function()); });
    });
    if (tapings.empty()) return next;
    graph = with_tapes(next, tapings);
  }
}

}  // namespace switchyard::detail
