#include "sequences/scanning.hpp"

#include <switchyard/ops.hpp>

#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

Tensor zeros_for_rows(const Tensor& x, const Dims& row, DType dtype) {
  ops::Extents shape{dim(x, 0)};
  shape.insert(shape.end(), row.begin(), row.end());
  return ops::zeros(shape, dtype);
}

// The reverse of ops::as_rows.
Tensor with_rows_of(const Tensor& original, const Tensor& x) {
  ops::Extents shape = extents_of(x);
  shape[0] = dim(original, 0);
  return ops::reshape(x, shape);
}

}  // namespace

void ScanningLayer::build(const std::vector<Shape>& shapes) {
  if (!shapes.empty()) add_states(shapes[0], state_shapes(Dims(shapes[0])));
}

Tensors ScanningLayer::call_with(const Tensors& inputs, const CallOptions& options) {
  Tensors states = initial_states(inputs, options);
  const Tensor x = with_mask(inputs[0], {});
  require(dims_of(x).rank() >= 2, "needs an input of shape (rows, steps, ...), got {}", dims_of(x));
  const std::vector<Dims> rows = state_shapes(dims_of(x));
  if (states.empty()) states = kept_states();
  if (states.empty()) {
    for (const Dims& row : rows)
      states.push_back(zeros_for_rows(x, row, x.dtype() == float64 ? float64 : float32));
  }
  require(states.size() == rows.size() || rows.empty(), "has {} states, but got {}", rows.size(),
          states.size());
  const Tensor mask = obeyed_mask(inputs, options);
  if (mask.defined() && dims_of(mask).rank() != 2)
    fail("needs a mask of shape (rows, steps), got {}", dims_of(mask));

  Tensors outputs;
  // Only rows can leave out their masked steps.
  if (mask.defined() && !has_rows(x)) {
    std::ranges::transform(states, states.begin(), ops::as_rows);
    outputs = run(ops::as_rows(x), ops::as_rows(mask), states);
    for (Tensor& output : outputs) output = with_rows_of(x, output);
  } else {
    outputs = run(x, mask, states);
  }
  return finished(outputs, inputs[0]);
}

Tensors ScanningLayer::scan(const Step& step, const Tensor& output, const Tensor& x,
                            const Tensor& mask, Tensors states) {
  const Dims& shape = dims_of(output);
  require(shape.rank() > 0 && shape.without(0).known(),
          "the cell's output needs rows and fixed sizes, but has shape {}", shape);
  // The last output is carried too, since a masked step repeats it.
  states.insert(states.begin(), zeros_for_rows(x, shape.without(0), output.dtype()));
  const Index carried = std::ssize(states);
  const StepFlags own = flags();
  const auto turn = [&](const Tensors& now) {
    const auto take = [&] { return step(now[carried], {now.begin() + 1, now.begin() + carried}); };
    const auto skip = [&] {
      Tensors kept(now.begin(), now.begin() + carried);
      if (own.zero_output_for_mask) kept[0] = ops::zeros_like(kept[0]);
      return kept;
    };
    Tensors results = mask.defined()
                          ? ops::multi::cond(now.back(), take, skip, {std::string(hidden_switch)})
                          : take();
    if (own.return_sequences) results.push_back(results[0]);
    return results;
  };
  auto [last, stacked] = ops::scan(turn, states, mask.defined() ? Tensors{x, mask} : Tensors{x},
                                   {.axis = 1, .reverse = own.go_backwards});
  if (own.return_sequences) last[0] = own.go_backwards ? ops::flip(stacked[0], 1) : stacked[0];
  return last;
}

}  // namespace switchyard::detail
