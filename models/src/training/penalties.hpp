#pragma once

#include <unordered_map>

#include "training/outcome.hpp"

namespace switchyard::detail {

inline bool has_penalty(const Weight& weight) {
  return weight.l1 != 0 || weight.l2 != 0 || weight.orthogonal != 0;
}

// The penalties on weights. A sparse table owes those of the rows that its gradient has.
class Penalties {
 public:
  // Adds those that are owed to the loss, and in training to the gradients, which then stay valid
  // until the next call.
  void add_to(Outcome& outcome, bool training);

 private:
  void* buffer_for(const WeightGradient& gradient);

  std::unordered_map<const Weight*, Array> gradient_buffers_;
  std::vector<double> scratch_;
};

}  // namespace switchyard::detail
