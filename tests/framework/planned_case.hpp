#pragma once

#include "framework/op_cases.hpp"
#include "runtime/executor.hpp"

namespace switchyard::tests {

// The inputs of a case, with the real ones in `dtype`.
std::vector<Array> inputs_as(const OpCase& c, DType dtype);
// The results of one run. An absent one is an empty Array.
std::vector<Array> run_plan(detail::Executor& executor, const std::vector<Array>& arrays);
// The same for a lowered graph, planned as it is.
std::vector<Array> run_lowered(const detail::Function& graph, const std::vector<Array>& arrays);
void for_each_case(const std::function<void(const OpCase&)>& check);

// A case, compiled as a training step is.
class PlannedCase {
 public:
  enum class Mode : std::uint8_t { value, value_with_constant_weights, gradients };

  struct Results {
    Array value;
    // With Mode::gradients: a weighted sum of the value, and its gradient for each real input.
    Array sum{};
    std::vector<Array> gradients{};
  };

  PlannedCase(const OpCase& c, const std::vector<Array>& arrays, Mode mode);
  static Mode fullest_mode(const OpCase& c) {
    return c.differentiable ? Mode::gradients : Mode::value;
  }

  Results run(const std::vector<Array>& arrays);
  // As the case built it.
  const detail::Function& written() const { return written_; }
  const detail::Plan& plan() const { return executor_->plan(); }

 private:
  detail::Function written_;
  Tensors reals_;
  std::optional<detail::Executor> executor_;
};

}  // namespace switchyard::tests
