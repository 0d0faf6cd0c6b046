// Any subscripts give an Error, or a result of the shape that was inferred. The first three bytes
// choose the operands' ranks and sizes.
#include <algorithm>
#include <cstdlib>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>

namespace sy = switchyard;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::size_t most_operands = 3;
  if (size < most_operands) return 0;
  const std::string subscripts(data + most_operands, data + size);
  sy::Tensors operands;
  for (std::size_t i = 0;
       i <= std::min<std::size_t>(std::ranges::count(subscripts, ','), most_operands - 1); ++i) {
    sy::ops::Extents shape;
    for (int axis = 0; axis < (data[i] & 3); ++axis)
      shape.emplace_back(data[i] >> (2 + 2 * axis) & 3);
    operands.push_back(sy::ops::ones(shape));
  }
  try {
    const sy::Tensor result = sy::ops::einsum(subscripts, operands);
    if (sy::Model(sy::Tensors(), result).predict({})[0].shape() != result.shape()) std::abort();
  } catch (const sy::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
