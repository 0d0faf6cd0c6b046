#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <switchyard/callbacks.hpp>

#include "callbacks/event_records.hpp"
#include "distributed/cluster.hpp"
#include "model/model_impl.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// A new file in `folder`. TensorBoard reads those of a folder in the order of their names.
class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder)
      : path_(folder / fmt::format("events.out.tfevents.{:.6f}.{}", seconds_now(), getpid())) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail("TensorBoard: cannot make {}: {}", folder.string(), error.message());
    file_.open(path_, std::ios::binary);
    write(version_record(seconds_now()));
  }

  void add(std::int64_t step, const Logs& scalars) {
    write(scalars_record(seconds_now(), step, scalars));
  }

 private:
  void write(const std::string& record) {
    file_ << record << std::flush;
    if (!file_) fail("TensorBoard: cannot write {}: {}", path_.string(), std::strerror(errno));
  }

  std::filesystem::path path_;
  std::ofstream file_;
};

// The folders and tags are Keras's, so that runs of both share their charts.
class Board : public Callback {
 public:
  Board(std::filesystem::path folder, const TensorBoardOptions& options)
      : folder_(std::move(folder)), period_(options.update_freq) {
    require(period_.value_or(1) >= 1, "TensorBoard: update_freq must be at least 1, got {}",
            period_.value_or(1));
  }

  void on_train_begin(const Model& model) override {
    close();
    if (!is_chief()) return;
    training_.emplace(folder_ / "train");
    if (impl_of(model).training.is_validating) validation_.emplace(folder_ / "validation");
  }

  void on_train_batch_end(const Model& model, std::int64_t /*batch*/, const Logs& logs) override {
    const auto steps = static_cast<std::int64_t>(impl_of(model).training.draws.steps);
    if (!training_ || !period_ || steps % *period_ != 0) return;
    Logs scalars;
    for (const auto& [name, value] : logs) scalars["batch_" + name] = value;
    training_->add(steps, scalars);
  }

  void on_epoch_end(const Model& model, int epoch, Logs& logs) override {
    if (!training_) return;
    Logs trained{{"epoch_learning_rate", model.optimizer().learning_rate()}};
    Logs validated;
    for (const auto& [name, value] : logs) {
      const bool is_validation = validation_ && name.starts_with("val_");
      (is_validation ? validated["epoch_" + name.substr(4)] : trained["epoch_" + name]) = value;
    }
    for (const auto& [name, branches] : impl_of(model).training.routes) {
      for (const auto& [branch, rows] : branches)
        trained[fmt::format("routes/{}/{}", name, branch)] = static_cast<double>(rows);
    }
    training_->add(epoch, trained);
    if (!validated.empty()) validation_->add(epoch, validated);
  }

  void on_train_end(const Model& /*model*/) override { close(); }

 private:
  void close() {
    training_.reset();
    validation_.reset();
  }

  std::filesystem::path folder_;
  std::optional<std::int64_t> period_;
  std::optional<EventFile> training_, validation_;
};

}  // namespace

std::shared_ptr<Callback> TensorBoard(const std::filesystem::path& log_dir,
                                      const TensorBoardOptions& options) {
  return std::make_shared<Board>(log_dir, options);
}

}  // namespace switchyard::callbacks
