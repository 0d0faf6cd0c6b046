#pragma once
// What compile asked for, output by output.

#include <switchyard/training.hpp>

namespace switchyard::detail {

struct Objective {
  struct Measure {
    Metric metric;
    bool is_weighted;
  };
  struct Head {
    std::string name;
    Loss loss;
    double weight = 1;
    std::vector<Measure> measures{};

    bool takes_targets() const;
  };

  Objective(const CompileOptions& options, const std::vector<std::string>& output_names);

  std::vector<Head> heads;
  // Of the heads that take targets.
  std::vector<std::string> target_names;
  std::vector<std::size_t> target_outputs;
};

}  // namespace switchyard::detail
