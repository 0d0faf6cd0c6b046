// The callbacks that set the learning rate.
#include "callbacks/monitor.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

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
    if (impl_of(model).training.bookmark.batch > 0)
      return;  // A resumed epoch has its rate already.
    model.optimizer().set_learning_rate(schedule_(epoch, model.optimizer().learning_rate()));
  }
  void on_epoch_end(const Model& model, int /*epoch*/, Logs& logs) override {
    logs["learning_rate"] = model.optimizer().learning_rate();
  }

 private:
  std::function<double(int, double)> schedule_;
};

}  // namespace

std::shared_ptr<Callback> ReduceLROnPlateau(const ReduceLROnPlateauOptions& options) {
  return std::make_shared<PlateauReducer>(options);
}

std::shared_ptr<Callback> LearningRateScheduler(std::function<double(int, double)> schedule) {
  return std::make_shared<Scheduler>(std::move(schedule));
}

}  // namespace switchyard::callbacks
