#pragma once

#include "kernels/kernel.hpp"

namespace switchyard::detail {

// The sum of many float32 products a^T b, where each pair has few rows, as a weight's gradient over
// the turns of a loop is. Rows wait until there are enough for one product at full speed.
class ProductSum {
 public:
  // All axes but the last count as rows.
  void add(const Value& a, const Value& b, const RunContext& context);
  // Gives up the sum, which is absent if nothing was added.
  Value take(const RunContext& context);

 private:
  void add_product(const float* a, const float* b, Index rows, const RunContext& context);
  void add_waiting(const RunContext& context);
  float* waiting_a() const { return static_cast<float*>(waiting_->data()); }
  float* waiting_b() const { return waiting_a() + most_waiting * sum_.shape[0]; }

  static constexpr Index most_waiting = 256;

  Value sum_;
  Block* waiting_ = nullptr;
  Index waiting_rows_ = 0;
};

}  // namespace switchyard::detail
