#include "graph/evaluate.hpp"

#include "core/memory.hpp"
#include "core/weight_memory.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {

std::optional<Array> evaluate_if_known(const Node& node, Index largest) {
  constexpr Index least_tuned_size = 4096;
  const OpDef& op = *node.op;
  if (node.types.size() != 1 || op.infer == nullptr || op.has(is_unfoldable | is_random))
    return std::nullopt;
  const Type& type = node.types[0];
  if (!type.shape.known() || type.shape.size() > largest) return std::nullopt;
  if (type.symbol >= 0) return Array(static_cast<std::int32_t>(type.symbol));

  if (type.form != Form::dense) return std::nullopt;

  std::vector<Value> inputs;
  for (const Tensor& input : node.inputs) {
    if (std::ssize(inputs) >= op.first_shape_only && dims_of(input).known()) {
      inputs.emplace_back().set_shape(dims_of(input));
      inputs.back().dtype = input.dtype();
    } else if (const auto& known = node_of(input).known) {
      inputs.push_back(borrow_value(*known));
    } else {
      return std::nullopt;
    }
  }
  if (op.has(is_view)) return node_of(node.inputs[0]).known->reshape(type.shape.to_shape());

  std::vector<Value*> pointers;
  for (Value& input : inputs) pointers.push_back(&input);
  Array result = weight_zeros(type.shape.to_shape(), type.dtype);
  if (result.size() == 0) return result;
  ask_for_pages_now(result.mutable_data(), result.size() * bytes_of(type.dtype));
  Value output = borrow_value(result);
  Arena arena(false);
  // On a whole weight the general kernels would take long, and leave large holes in the heap.
  std::optional<Threads> lane;
  if (result.size() >= least_tuned_size) lane.emplace(1);
  const RunContext context{
      .arena = &arena, .threads = lane ? &*lane : &Threads::serial(), .tuned = lane.has_value()};
  try {
    Kernel kernel(op, node.attributes, pointers, &output, nullptr, context);
    op.kernel(kernel);
  } catch (const Error&) {
    return std::nullopt;
  }
  return result;
}

}  // namespace switchyard::detail
