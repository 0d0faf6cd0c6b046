#pragma once

#include <string>

namespace switchyard {

namespace detail {
struct Access;
}  // namespace detail

/// The penalty l1 * sum|w| + l2 * sum(w^2). It counts only in steps that use the weight.
class Regularizer {
 public:
  /// No penalty.
  Regularizer() = default;
  /// "l1" or "l2", at 0.01.
  Regularizer(const char* name) : Regularizer(std::string(name)) {}
  Regularizer(const std::string& name);

 private:
  friend struct detail::Access;
  struct {
    double l1 = 0, l2 = 0;
  } parts_;
};

namespace regularizers {

/// These throw on a factor that is negative or not finite.
Regularizer L1(double l1 = 0.01);
Regularizer L2(double l2 = 0.01);
Regularizer L1L2(double l1 = 0, double l2 = 0);

}  // namespace regularizers
}  // namespace switchyard
