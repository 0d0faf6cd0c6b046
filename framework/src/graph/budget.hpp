#pragma once

#include <cstdint>

namespace switchyard::detail {

// While one exists on this thread, making more than `nodes` nodes throws. A few lines of a file can
// describe a graph of exponential size.
class NodeBudget {
 public:
  explicit NodeBudget(std::int64_t nodes);
  ~NodeBudget();
  NodeBudget(const NodeBudget&) = delete;
  NodeBudget& operator=(const NodeBudget&) = delete;

  static void spend();

 private:
  std::int64_t limit_;
  std::int64_t spent_ = 0;
  NodeBudget* outer_;
};

}  // namespace switchyard::detail
