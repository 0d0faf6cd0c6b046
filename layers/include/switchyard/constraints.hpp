#pragma once

#include <memory>
#include <string>
#include <switchyard/initializers.hpp>
#include <vector>

namespace switchyard {

/// A projection of a weight after each of its updates: "non_neg", "max_norm", "unit_norm",
/// "min_max_norm", or the result of a function below.
class Constraint {
 public:
  /// No constraint.
  Constraint() = default;
  Constraint(const char* name) : Constraint(std::string(name)) {}
  Constraint(const std::string& name);

 private:
  friend struct detail::Codec<Constraint>;
  std::shared_ptr<const detail::Config> config_;
};

namespace constraints {

struct MaxNormOptions {
  double max_value = 2;
  std::vector<int> axis{0};
};
struct MinMaxNormOptions {
  double min_value = 0;
  double max_value = 1;
  double rate = 1;
  std::vector<int> axis{0};
};
struct UnitNormOptions {
  std::vector<int> axis{0};
};

Constraint NonNeg();
Constraint MaxNorm(const MaxNormOptions& options = {});
Constraint MinMaxNorm(const MinMaxNormOptions& options = {});
Constraint UnitNorm(const UnitNormOptions& options = {});

}  // namespace constraints
}  // namespace switchyard
