#pragma once

#include <switchyard/callbacks.hpp>

namespace switchyard::cli {

// Stops `fit` after the step in which Ctrl-C, SIGTERM, SIGHUP or SIGUSR1 came. A second Ctrl-C ends
// the process.
class StopOnSignal : public Callback {
 public:
  static bool has_come();

  void on_train_begin(const Model& model) override;
  void on_train_batch_end(const Model& model, std::int64_t batch, const Logs& logs) override;
};

}  // namespace switchyard::cli
