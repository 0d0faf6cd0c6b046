#pragma once

#include <string>

namespace switchyard {

namespace detail {
struct Access;
}  // namespace detail

/// A penalty such as l1 * sum|w| + l2 * sum(w^2). It counts only in steps that use the weight.
class Regularizer {
 public:
  /// No penalty.
  Regularizer() = default;
  /// "l1", "l2" or "orthogonal_regularizer", at 0.01.
  Regularizer(const char* name) : Regularizer(std::string(name)) {}
  Regularizer(const std::string& name);

 private:
  friend struct detail::Access;
  struct {
    double l1 = 0, l2 = 0, orthogonal = 0;
    bool by_columns = false;
  } parts_;
};

namespace regularizers {

/// These throw on a factor that is negative or not finite.
Regularizer L1(double l1 = 0.01);
Regularizer L2(double l2 = 0.01);
Regularizer L1L2(double l1 = 0, double l2 = 0);
/// For a matrix: `factor` times the mean |cosine| between its "rows", or its "columns".
Regularizer OrthogonalRegularizer(double factor = 0.01, const std::string& mode = "rows");

}  // namespace regularizers
}  // namespace switchyard
