#pragma once
// What compile asked for, output by output, and the figures that it gives.

#include "model/model_impl.hpp"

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
  std::vector<std::string> target_names;  // Of the heads that take targets.
};

// Sums over batches, from which the logs follow.
class Totals {
 public:
  // One figure of the logs, and its part of the sums.
  struct Figure {
    std::string name;
    std::size_t first, count;
    std::function<double(std::span<const double>)> result;
  };

  // `figures` start with the loss, as {loss * rows, rows}.
  void add(const std::shared_ptr<const std::vector<Figure>>& figures, std::span<const double> sums);
  std::vector<double>& sums() { return sums_; }
  double rows() const { return sums_.empty() ? 0 : sums_[1]; }
  Logs logs() const;

 private:
  std::shared_ptr<const std::vector<Figure>> figures_;
  std::vector<double> sums_;
};

}  // namespace switchyard::detail
