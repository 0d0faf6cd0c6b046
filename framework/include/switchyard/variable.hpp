#pragma once

#include <string>
#include <switchyard/array.hpp>
#include <switchyard/tensor.hpp>

namespace switchyard {

struct VariableOptions {
  bool trainable = true;
  std::string name = "variable";
};

/// A named weight: a Tensor whose values persist between runs. Copies share the values.
class Variable : public Tensor {
 public:
  Variable() = default;
  /// Starts from a copy of `value`.
  explicit Variable(const Array& value, VariableOptions options = {});

  /// For a layer's weight, "layer/weight".
  const std::string& name() const;
  bool trainable() const;
  void set_trainable(bool trainable) const;

  /// A copy of the current values.
  Array value() const;
  /// Casts `value` to the dtype. Throws, and changes nothing, if the shape differs.
  void assign(const Array& value) const;
};

void operator+=(Variable&, const Operand&) = delete;  // To change a weight, call assign.
void operator-=(Variable&, const Operand&) = delete;  // To change a weight, call assign.
void operator*=(Variable&, const Operand&) = delete;  // To change a weight, call assign.
void operator/=(Variable&, const Operand&) = delete;  // To change a weight, call assign.

}  // namespace switchyard
