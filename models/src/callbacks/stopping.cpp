// The callbacks that end training.
#include "callbacks/monitor.hpp"
#include "io/terminal.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

class Stopper : public Callback {
 public:
  explicit Stopper(const EarlyStoppingOptions& options)
      : options_(options), monitor_(options.monitor, options.mode, options.min_delta) {}

  void on_train_begin(const Model& /*model*/) override {
    monitor_.reset();
    waited_ = 0;
    best_weights_.clear();
  }

  void on_epoch_end(const Model& model, int epoch, Logs& logs) override {
    const std::optional<double> value = monitor_.read(model, logs);
    if (!value || epoch < options_.start_from_epoch) return;
    ++waited_;
    const bool improves = monitor_.improves(*value);
    if (options_.restore_best_weights && (improves || best_weights_.empty()))
      best_weights_ = model.get_weights();
    if (improves && (!options_.baseline || monitor_.beats(*value, *options_.baseline))) waited_ = 0;
    if (improves || waited_ < options_.patience || epoch == 0) return;
    report(options_.verbose, epoch, "stopping early");
    model.stop_training();
  }

  void on_train_end(const Model& model) override {
    if (!best_weights_.empty()) model.set_weights(best_weights_);
  }

 private:
  EarlyStoppingOptions options_;
  Monitor monitor_;
  int waited_ = 0;
  std::vector<Array> best_weights_;
};

class NanTerminator : public Callback {
  void on_train_batch_end(const Model& model, std::int64_t batch, const Logs& logs) override {
    const std::string fault =
        std::isfinite(logs.at("loss")) ? impl_of(model).training.refusal : "the loss is not finite";
    if (fault.empty()) return;
    if (is_chief()) log_line(fmt::format("Batch {}: {}, so training stops", batch + 1, fault));
    model.stop_training();
  }
};

}  // namespace

std::shared_ptr<Callback> EarlyStopping(const EarlyStoppingOptions& options) {
  return std::make_shared<Stopper>(options);
}

std::shared_ptr<Callback> TerminateOnNaN() { return std::make_shared<NanTerminator>(); }

}  // namespace switchyard::callbacks
