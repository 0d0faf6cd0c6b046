#pragma once

#include "runtime/usage.hpp"

namespace switchyard::detail {

// The moving statistics of a shared layer depend on the order of its calls, and a plan has another
// order than Keras.
class UpdateOrder {
 public:
  UpdateOrder() = default;
  // For a graph of layers.
  explicit UpdateOrder(const Function& graph);

  // Allocates nothing.
  void sort(Effects& effects) const;

 private:
  void rank_calls(const Function& graph, TensorMap<std::size_t>& first_ranks);

  // By an update's origin, which is an object of its own for each call and survives compiling.
  std::unordered_map<const std::string*, std::size_t> ranks_;
  bool matters_ = false;
};

}  // namespace switchyard::detail
