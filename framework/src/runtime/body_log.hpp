#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace switchyard::detail {

// The bodies that one run entered, each once, by Routine::index. Nothing here costs time for the
// others. Lanes may note different bodies at once, so the order is arbitrary.
class BodyLog {
 public:
  explicit BodyLog(int bodies) : is_noted_(bodies), entries_(bodies) {}

  void clear() {
    for (const int body : bodies()) is_noted_[body] = 0;
    count_.store(0, std::memory_order_relaxed);
  }
  void note(int body) {
    if (is_noted_[body] != 0) return;
    is_noted_[body] = 1;
    entries_[count_.fetch_add(1, std::memory_order_relaxed)] = body;
  }
  std::span<const int> bodies() const {
    return std::span(entries_).first(count_.load(std::memory_order_relaxed));
  }

 private:
  std::vector<std::uint8_t> is_noted_;
  std::vector<int> entries_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace switchyard::detail
