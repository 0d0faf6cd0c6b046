#pragma once

#include "runtime/executor.hpp"

namespace switchyard::detail {

// Finds the weights that the steps of a run may have read, at no cost for those of idle branches.
// No other weight has a gradient or owes a penalty.
class WeightsRead {
 public:
  WeightsRead() = default;
  WeightsRead(const Plan& plan, const Tensors& weights);

  // Ascending positions among the weights, valid until the next call.
  std::span<const int> in_last_run(const Executor& executor);

 private:
  std::vector<int> by_main_;
  std::vector<std::vector<int>> by_body_;
  std::vector<int> by_bodies_entered_, by_all_;
};

}  // namespace switchyard::detail
