#pragma once
// The layers that learn from data before training.

#include <functional>
#include <switchyard/array.hpp>

namespace switchyard::detail {

// Hands its argument all the data, some rows at a time. It may be asked more than once.
using DataInParts = std::function<void(const std::function<void(const Array&)>&)>;

inline DataInParts in_one_part(Array data) {
  return [data = std::move(data)](const auto& take) { take(data); };
}

class Adaptable {
 public:
  Adaptable() = default;
  Adaptable(const Adaptable&) = delete;
  Adaptable& operator=(const Adaptable&) = delete;
  virtual ~Adaptable() = default;

  virtual void adapt(const DataInParts& data) = 0;
  // Whether adapting its model should adapt it to its input.
  virtual bool follows_its_input() const = 0;
  virtual bool was_never_adapted() const = 0;
  // Whether it runs all the same, so that nothing else would tell.
  virtual bool runs_unadapted() const { return false; }
};

}  // namespace switchyard::detail
