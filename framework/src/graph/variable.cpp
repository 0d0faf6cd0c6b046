#include "graph/variable.hpp"

#include "core/weight_memory.hpp"
#include "graph/leaves.hpp"

namespace switchyard {

using namespace detail;

Variable detail::make_variable(const Type& type, Array value, VariableOptions options) {
  auto weight = std::make_shared<Weight>();
  weight->value = std::move(value);
  weight->name = std::move(options.name);
  weight->trainable = options.trainable && is_real(type.dtype);
  const auto node = new_node(variable_op, {});
  node->types.push_back(type);
  node->payload = std::move(weight);
  return as_variable(node->output());
}

Variable::Variable(const Array& value, VariableOptions options)
    : Variable(make_variable({value.dtype(), Dims(value.shape())}, weight_copy(value),
                             std::move(options))) {}

const std::string& Variable::name() const { return weight_of(*this).name; }

bool Variable::trainable() const { return weight_of(*this).trainable; }

void Variable::set_trainable(bool trainable) const {
  weight_of(*this).trainable = trainable && is_real(dtype());
  ++trainable_version();
}

Array Variable::value() const { return weight_of(*this).value.copy(); }

void Variable::assign(const Array& value) const {
  Array& own = weight_of(*this).value;
  require(value.shape() == own.shape(), "weight \"{}\" has shape {}, but was given {}", name(),
          own.shape(), value.shape());
  check_exact(value.data(), value.dtype(), own.dtype(), own.size());
  convert(value.data(), value.dtype(), own.mutable_data(), own.dtype(), own.size());
}

}  // namespace switchyard
