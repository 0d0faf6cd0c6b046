#pragma once

#include <atomic>
#include <chrono>

#include "graph/node.hpp"

namespace switchyard::detail {

extern std::atomic<bool> is_profiling;

// Adds its lifetime to the Profile, if one exists.
class StepTimer {
 public:
  explicit StepTimer(const Node& node) : StepTimer(node.origin.get(), node.op->name) {}
  StepTimer(const std::string* layer, std::string_view op) : layer_(layer), op_(op) {
    if (is_profiling.load(std::memory_order_relaxed)) start_ = Clock::now();
  }
  ~StepTimer() {
    if (start_ != Clock::time_point()) record();
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;

 private:
  using Clock = std::chrono::steady_clock;
  void record() const;

  const std::string* layer_;
  std::string_view op_;
  Clock::time_point start_;
};

}  // namespace switchyard::detail
