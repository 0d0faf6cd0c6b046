#include <fmt/args.h>

#include "callbacks/monitor.hpp"
#include "files/format.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

class Checkpointer : public Callback {
 public:
  Checkpointer(std::string path, const ModelCheckpointOptions& options)
      : path_(std::move(path)), options_(options), monitor_(options.monitor, options.mode, 0) {
    require(options.save_freq.value_or(1) >= 1, "ModelCheckpoint: save_freq must be at least 1");
    require(options.save_weights_only || !has_hdf5_extension(path_),
            "ModelCheckpoint: cannot save {}: models are written as .keras files; see also "
            "save_weights_only",
            path_);
    monitor_.reset(options.initial_value_threshold);
  }

  // Folders that are missing will be made, so the first of those stands for the file.
  void on_train_begin(const Model& /*model*/) override {
    std::filesystem::path first = path_;
    std::error_code unreadable;
    while (first.has_parent_path() && first.has_relative_path() &&
           !std::filesystem::exists(first.parent_path(), unreadable))
      first = first.parent_path();
    if (is_chief()) in_context("ModelCheckpoint", [&] { check_writable(first); });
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
    options_.save_weights_only ? model.save_weights(path)
                               : model.save(path, {.limits = options_.limits});
    report(options_.verbose, epoch_, "saved " + path.string());
  }

  std::string path_;
  ModelCheckpointOptions options_;
  Monitor monitor_;
  int epoch_ = 0;
  Index batches_ = 0;
};

}  // namespace

std::shared_ptr<Callback> ModelCheckpoint(const std::filesystem::path& path,
                                          const ModelCheckpointOptions& options) {
  return std::make_shared<Checkpointer>(path.string(), options);
}

}  // namespace switchyard::callbacks
