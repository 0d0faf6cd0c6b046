#pragma once
// What the callbacks that watch the logs share.

#include <cmath>
#include <limits>
#include <switchyard/callbacks.hpp>

#include "distributed/cluster.hpp"
#include "io/terminal.hpp"
#include "model/model_impl.hpp"

namespace switchyard::detail {

inline void report(int verbose, int epoch, const std::string& message) {
  if (verbose > 0 && is_chief()) log_line(fmt::format("Epoch {}: {}", epoch + 1, message));
}

// Follows one figure of the logs, and knows which way is better.
class Monitor {
 public:
  Monitor(std::string name, const std::string& mode, double min_delta)
      : name_(std::move(name)), min_delta_(std::abs(min_delta)) {
    position_among("mode", mode, {"auto", "min", "max"});
    const auto mentions = [&](std::initializer_list<const char*> words) {
      return std::ranges::any_of(words, [&](const char* word) {
        return folded_name(name_).find(word) != std::string::npos;
      });
    };
    const bool falls =
        name_.ends_with("loss") ||
        mentions({"error", "entropy", "mae", "mse", "mape", "msle", "hinge", "kld", "huber",
                  "poisson", "logcosh", "falsepositives", "falsenegatives"});
    const bool rises = mentions({"acc", "auc", "precision", "recall", "similarity", "f1score",
                                 "fbetascore", "r2score", "truepositives", "truenegatives"}) ||
                       name_.ends_with("iou") || name_.find("io_u") != std::string::npos;
    require(mode != "auto" || name_.ends_with("loss") || falls != rises,
            "cannot tell whether \"{}\" should rise or fall; set mode to \"min\" or \"max\"",
            name_);
    sign_ = mode == "max" || (mode == "auto" && !falls) ? -1 : 1;
  }

  void reset(std::optional<double> best = {}) {
    best_ = best ? sign_ * *best : std::numeric_limits<double>::infinity();
  }

  // Nothing in an epoch that validation_freq skips.
  std::optional<double> read(const Model& model, const Logs& logs) const {
    if (const auto found = logs.find(name_); found != logs.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& [name, value] : logs) names.push_back(name);
    if (name_.starts_with("val_") && logs.contains(name_.substr(4)) &&
        impl_of(model).training.is_validating)
      return std::nullopt;
    fail_unknown("figure to monitor", name_, names);
  }

  bool beats(double value, double other) const {
    return sign_ * value < sign_ * other - min_delta_;
  }
  // Remembers `value` if it is the best so far.
  bool improves(double value) {
    if (!beats(value, sign_ * best_)) return false;
    best_ = sign_ * value;
    return true;
  }

 private:
  std::string name_;
  double min_delta_;
  double sign_ = 1;
  double best_ = std::numeric_limits<double>::infinity();  // Times sign_, so lower is better.
};

}  // namespace switchyard::detail
