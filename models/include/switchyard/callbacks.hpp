#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/logs.hpp>
#include <switchyard/model.hpp>

namespace switchyard {

/// Hooks into `fit`, called between steps. Epochs and batches count from 0. An exception leaves
/// `fit` with the model as its last whole step left it.
class Callback {
 public:
  Callback() = default;
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  virtual ~Callback() = default;

  virtual void on_train_begin(const Model& /*model*/) {}
  virtual void on_epoch_begin(const Model& /*model*/, int /*epoch*/) {}
  virtual void on_train_batch_begin(const Model& /*model*/, std::int64_t /*batch*/) {}
  /// `logs` are the epoch's so far.
  virtual void on_train_batch_end(const Model& /*model*/, std::int64_t /*batch*/,
                                  const Logs& /*logs*/) {}
  /// What is added to `logs` reaches later callbacks and the History.
  virtual void on_epoch_end(const Model& /*model*/, int /*epoch*/, Logs& /*logs*/) {}
  virtual void on_train_end(const Model& /*model*/) {}
};

/// `monitor` names a figure of the logs; one that `fit` does not give throws. `mode` is "min",
/// "max", or "auto", which goes by the name and throws if that does not tell.
namespace callbacks {

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;
  int patience = 0;
  int verbose = 0;
  std::string mode = "auto";
  std::optional<double> baseline{};
  bool restore_best_weights = false;
  int start_from_epoch = 0;
};
struct ModelCheckpointOptions {
  std::string monitor = "val_loss";
  int verbose = 0;
  bool save_best_only = false;
  bool save_weights_only = false;
  std::string mode = "auto";
  /// In batches. The default is the end of each epoch.
  std::optional<std::int64_t> save_freq{};
  std::optional<double> initial_value_threshold{};
  /// As in `SaveOptions`.
  LoadLimits limits{};
};
struct ReduceLROnPlateauOptions {
  std::string monitor = "val_loss";
  double factor = 0.1;
  int patience = 10;
  int verbose = 0;
  std::string mode = "auto";
  double min_delta = 1e-4;
  int cooldown = 0;
  double min_lr = 0;
};
struct CSVLoggerOptions {
  char separator = ',';
  bool append = false;
};
/// Those that are set are called as the hooks of a Callback are.
struct LambdaCallbackOptions {
  std::function<void(int epoch)> on_epoch_begin{};
  std::function<void(int epoch, Logs& logs)> on_epoch_end{};
  std::function<void()> on_train_begin{};
  std::function<void()> on_train_end{};
  std::function<void(std::int64_t batch)> on_train_batch_begin{};
  std::function<void(std::int64_t batch, const Logs& logs)> on_train_batch_end{};
};
struct TensorBoardOptions {
  /// Also writes the logs after every so many batches.
  std::optional<std::int64_t> update_freq{};
};

std::shared_ptr<Callback> EarlyStopping(const EarlyStoppingOptions& options = {});
/// The path may hold fields such as `{epoch:02d}`, which counts from 1, and `{val_loss:.2f}`.
std::shared_ptr<Callback> ModelCheckpoint(const std::filesystem::path& path,
                                          const ModelCheckpointOptions& options = {});
std::shared_ptr<Callback> ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});
/// Before each epoch, sets the learning rate to `schedule(epoch, current rate)`.
std::shared_ptr<Callback> LearningRateScheduler(std::function<double(int, double)> schedule);
/// Writes a row for each epoch.
std::shared_ptr<Callback> CSVLogger(const std::filesystem::path& path,
                                    const CSVLoggerOptions& options = {});
/// Ends `fit` quietly, where it would throw, if a loss is not finite. That step is not applied.
std::shared_ptr<Callback> TerminateOnNaN();
std::shared_ptr<Callback> LambdaCallback(LambdaCallbackOptions options);
/// Writes each epoch's logs, learning rate and route counts as scalars, to new files in the folders
/// `train` and `validation` of `log_dir`.
std::shared_ptr<Callback> TensorBoard(const std::filesystem::path& log_dir = "logs",
                                      const TensorBoardOptions& options = {});

}  // namespace callbacks
}  // namespace switchyard
