#pragma once

#include <string>
#include <switchyard/tensor.hpp>

namespace switchyard {

/// An activation by its Keras name: "relu", "softmax", "gelu", ... An unknown name throws.
class ActivationFunction {
 public:
  /// "linear".
  ActivationFunction() = default;
  ActivationFunction(const char* name) : ActivationFunction(std::string(name)) {}
  ActivationFunction(const std::string& name);

  const std::string& name() const { return name_; }
  Tensor operator()(const Tensor& x) const;

 private:
  std::string name_ = "linear";
};

}  // namespace switchyard
