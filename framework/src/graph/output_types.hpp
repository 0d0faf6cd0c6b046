#pragma once

#include <vector>

#include "kernels/value.hpp"

namespace switchyard::detail {

// The types of a node's outputs. Nearly every node has one, which takes no block of its own.
class OutputTypes {
 public:
  void assign(std::size_t count, const Type& type) {
    several_.assign(count > 1 ? count : 0, type);
    count_ = count;
    only_ = type;
  }
  void push_back(const Type& type) {
    if (count_ == 0) return assign(1, type);
    if (count_ == 1) several_ = {only_};
    several_.push_back(type);
    ++count_;
  }

  std::size_t size() const { return count_; }
  Type* begin() { return count_ > 1 ? several_.data() : &only_; }
  Type* end() { return begin() + count_; }
  const Type* begin() const { return count_ > 1 ? several_.data() : &only_; }
  const Type* end() const { return begin() + count_; }
  Type& operator[](std::size_t i) { return begin()[i]; }
  const Type& operator[](std::size_t i) const { return begin()[i]; }

 private:
  std::size_t count_ = 0;
  Type only_;
  std::vector<Type> several_;
};

}  // namespace switchyard::detail
