#include "framework/case_model.hpp"

#include "core/elements.hpp"

namespace switchyard::tests {

Model model_of(const OpCase& c, const std::vector<Array>& arrays, CaseVariant variant) {
  Tensors inputs, arguments, reals;
  for (const Array& array : arrays) {
    detail::Dims shape(array.shape());
    const bool is_batched = std::ssize(inputs) < c.batched;
    if (is_batched) shape[0] = detail::unknown_size;
    for (int axis = 1; variant == CaseVariant::free_steps && is_batched && axis + 1 < shape.rank();
         ++axis)
      shape[axis] = detail::unknown_size;
    const bool is_weight = variant == CaseVariant::weights && !is_batched && !inputs.empty();
    inputs.push_back(Input({.batch_shape = shape.to_shape(), .dtype = array.dtype()}));
    arguments.push_back(is_weight ? ops::constant(array) : inputs.back());
    if (detail::is_real(array.dtype())) reals.push_back(inputs.back());
  }
  const Tensor y = c.build(arguments);
  return {inputs,
          variant == CaseVariant::gradients ? ops::gradients(ops::sin(y), reals) : Tensors{y}};
}

}  // namespace switchyard::tests
