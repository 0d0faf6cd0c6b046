#include <fmt/args.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <limits>
#include <switchyard/callbacks.hpp>

#include "distributed/cluster.hpp"
#include "io/csv_text.hpp"
#include "model/model_impl.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

void report(int verbose, int epoch, const std::string& message) {
  if (verbose > 0 && is_chief()) std::clog << fmt::format("Epoch {}: {}\n", epoch + 1, message);
}

// Follows one figure of the logs, and knows which way is better.
class Monitor {
 public:
  Monitor(std::string name, const std::string& mode, double min_delta)
      : name_(std::move(name)), min_delta_(std::abs(min_delta)) {
    if (mode != "auto" && mode != "min" && mode != "max")
      fail_unknown("mode", mode, {"auto", "min", "max"});
    const auto mentions = [&](std::initializer_list<const char*> words) {
      return std::ranges::any_of(words, [&](const char* word) {
        return folded_name(name_).find(word) != std::string::npos;
      });
    };
    const bool falls =
        name_.ends_with("loss") || mentions({"error", "entropy", "mae", "mse", "mape", "msle",
                                             "hinge", "kld", "huber", "poisson", "logcosh"});
    const bool rises = mentions({"acc", "auc", "precision", "recall", "similarity"});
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
    if (name_.starts_with("val_") && logs.contains(name_.substr(4)) && impl_of(model).is_validating)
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

class Checkpointer : public Callback {
 public:
  Checkpointer(std::string path, const ModelCheckpointOptions& options)
      : path_(std::move(path)), options_(options), monitor_(options.monitor, options.mode, 0) {
    require(options.save_freq.value_or(1) >= 1, "ModelCheckpoint: save_freq must be at least 1");
    monitor_.reset(options.initial_value_threshold);
  }

  void on_epoch_begin(const Model& /*model*/, int epoch) override { epoch_ = epoch; }

  void on_train_batch_end(const Model& model, std::int64_t /*batch*/, const Logs& logs) override {
    if (options_.save_freq && ++batches_ % *options_.save_freq == 0) save(model, logs);
  }

  void on_epoch_end(const Model& model, int /*epoch*/, Logs& logs) override {
    if (!options_.save_freq) save(model, logs);
  }

 private:
  // Fills in fields such as {epoch:02d} and {val_loss:.2f}.
  std::filesystem::path path_for(const Logs& logs) const {
    fmt::dynamic_format_arg_store<fmt::format_context> fields;
    fields.push_back(fmt::arg("epoch", epoch_ + 1));
    for (const auto& [name, value] : logs) fields.push_back(fmt::arg(name.c_str(), value));
    try {
      return fmt::vformat(path_, fields);
    } catch (const std::runtime_error& error) {
      fail("ModelCheckpoint: cannot fill in the path \"{}\": {}", path_, error.what());
    }
  }

  void save(const Model& model, const Logs& logs) {
    if (options_.save_best_only) {
      const std::optional<double> value = monitor_.read(model, logs);
      if (!value || !monitor_.improves(*value)) return;
    }
    const std::filesystem::path path = path_for(logs);
    std::error_code saving_reports_it;
    if (path.has_parent_path() && is_chief())
      std::filesystem::create_directories(path.parent_path(), saving_reports_it);
    options_.save_weights_only ? model.save_weights(path) : model.save(path);
    report(options_.verbose, epoch_, "saved " + path.string());
  }

  std::string path_;
  ModelCheckpointOptions options_;
  Monitor monitor_;
  int epoch_ = 0;
  Index batches_ = 0;
};

class PlateauReducer : public Callback {
 public:
  explicit PlateauReducer(const ReduceLROnPlateauOptions& options)
      : options_(options), monitor_(options.monitor, options.mode, options.min_delta) {
    require(options.factor >= 0 && options.factor < 1,
            "ReduceLROnPlateau: factor must be in [0, 1), got {}", options.factor);
  }

  void on_train_begin(const Model& /*model*/) override {
    monitor_.reset();
    waited_ = cooldown_ = 0;
  }

  void on_epoch_end(const Model& model, int epoch, Logs& logs) override {
    const double rate = logs["learning_rate"] = model.optimizer().learning_rate();
    const std::optional<double> value = monitor_.read(model, logs);
    if (!value) return;
    if (cooldown_ > 0) {
      --cooldown_;
      waited_ = 0;
    }
    if (monitor_.improves(*value)) {
      waited_ = 0;
    } else if (cooldown_ == 0 && ++waited_ >= options_.patience && rate > options_.min_lr) {
      model.optimizer().set_learning_rate(std::max(rate * options_.factor, options_.min_lr));
      report(options_.verbose, epoch,
             fmt::format("the learning rate is now {:g}", model.optimizer().learning_rate()));
      cooldown_ = options_.cooldown;
      waited_ = 0;
    }
  }

 private:
  ReduceLROnPlateauOptions options_;
  Monitor monitor_;
  int waited_ = 0;
  int cooldown_ = 0;
};

class Scheduler : public Callback {
 public:
  explicit Scheduler(std::function<double(int, double)> schedule) : schedule_(std::move(schedule)) {
    require(static_cast<bool>(schedule_), "LearningRateScheduler: the schedule is empty");
  }

  void on_epoch_begin(const Model& model, int epoch) override {
    model.optimizer().set_learning_rate(schedule_(epoch, model.optimizer().learning_rate()));
  }
  void on_epoch_end(const Model& model, int /*epoch*/, Logs& logs) override {
    logs["learning_rate"] = model.optimizer().learning_rate();
  }

 private:
  std::function<double(int, double)> schedule_;
};

class Logger : public Callback {
 public:
  Logger(std::filesystem::path path, const CSVLoggerOptions& options)
      : path_(std::move(path)), options_(options) {}

  void on_train_begin(const Model& /*model*/) override {
    if (!is_chief()) return;
    columns_.clear();
    file_ = std::ofstream(path_, options_.append ? std::ios::app | std::ios::ate : std::ios::trunc);
    check();
  }

  void on_epoch_end(const Model& model, int epoch, Logs& logs) override {
    if (!is_chief()) return;
    if (columns_.empty()) start(logs, impl_of(model).is_validating);
    file_ << epoch;
    for (const std::string& name : columns_)
      file_ << options_.separator
            << (logs.contains(name) ? fmt::format("{}", logs.at(name)) : "NA");
    file_ << '\n' << std::flush;
    check();
  }

  void on_train_end(const Model& /*model*/) override { file_ = {}; }

 private:
  void start(Logs logs, bool is_validating) {
    // With a validation_freq, the first epoch has no validation figures yet.
    if (is_validating && !logs.contains("val_loss")) {
      for (const auto& [name, value] : Logs(logs)) logs["val_" + name] = value;
    }
    for (const auto& [name, value] : logs) columns_.push_back(name);
    if (file_.tellp() > 0) return;
    file_ << "epoch";
    for (const std::string& name : columns_) file_ << options_.separator << csv_text(name);
    file_ << '\n';
  }

  void check() const {
    if (!file_) fail("CSVLogger: cannot write {}: {}", path_.string(), std::strerror(errno));
  }

  std::filesystem::path path_;
  CSVLoggerOptions options_;
  std::ofstream file_;
  std::vector<std::string> columns_;
};

class NanTerminator : public Callback {
  void on_train_batch_end(const Model& model, std::int64_t batch, const Logs& logs) override {
    if (std::isfinite(logs.at("loss"))) return;
    if (is_chief())
      std::clog << fmt::format("Batch {}: the loss is not finite, so training stops\n", batch + 1);
    model.stop_training();
  }
};

}  // namespace

std::shared_ptr<Callback> EarlyStopping(const EarlyStoppingOptions& options) {
  return std::make_shared<Stopper>(options);
}

std::shared_ptr<Callback> ModelCheckpoint(const std::filesystem::path& path,
                                          const ModelCheckpointOptions& options) {
  return std::make_shared<Checkpointer>(path.string(), options);
}

std::shared_ptr<Callback> ReduceLROnPlateau(const ReduceLROnPlateauOptions& options) {
  return std::make_shared<PlateauReducer>(options);
}

std::shared_ptr<Callback> LearningRateScheduler(std::function<double(int, double)> schedule) {
  return std::make_shared<Scheduler>(std::move(schedule));
}

std::shared_ptr<Callback> CSVLogger(const std::filesystem::path& path,
                                    const CSVLoggerOptions& options) {
  return std::make_shared<Logger>(path, options);
}

std::shared_ptr<Callback> TerminateOnNaN() { return std::make_shared<NanTerminator>(); }

}  // namespace switchyard::callbacks
