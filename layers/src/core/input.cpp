#include <switchyard/input.hpp>

#include "base/state.hpp"
#include "graph/leaves.hpp"

namespace switchyard {

using namespace detail;

Tensor Input(const InputOptions& options) {
  require(options.shape.has_rank() != options.batch_shape.has_rank(),
          "Input needs exactly one of shape and batch_shape; for one number in each row, write "
          "{{.shape = {{}}}}");
  Dims shape = options.shape.has_rank() ? Dims(options.shape).with_inserted(0, unknown_size)
                                        : Dims(options.batch_shape);
  if (shape.rank() > 0 && shape[0] < 0) shape[0] = batch_rows;
  check_bounded(shape);
  const Type type =
      options.text ? Type{uint8, shape.followed_by({unknown_size})} : Type{options.dtype, shape};
  return make_placeholder(type, options.name.empty() ? unique_name("input_layer") : options.name,
                          options.text);
}

}  // namespace switchyard
