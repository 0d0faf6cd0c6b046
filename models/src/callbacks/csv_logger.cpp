#include <cerrno>
#include <cstring>
#include <fstream>
#include <switchyard/callbacks.hpp>

#include "distributed/cluster.hpp"
#include "io/csv_text.hpp"
#include "model/model_impl.hpp"

namespace switchyard::callbacks {
namespace {

using namespace detail;

class Logger : public Callback {
 public:
  Logger(std::filesystem::path path, const CSVLoggerOptions& options)
      : path_(std::move(path)), options_(options) {}

  void on_train_begin(const Model& /*model*/) override {
    if (!is_chief()) return;
    columns_.clear();
    file_ = {};
    file_.imbue(std::locale::classic());
    file_.open(path_, options_.append ? std::ios::app | std::ios::ate : std::ios::trunc);
    check();
  }

  void on_epoch_end(const Model& model, int epoch, Logs& logs) override {
    if (!is_chief()) return;
    if (columns_.empty()) start(logs, impl_of(model).training.is_validating);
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

}  // namespace

std::shared_ptr<Callback> CSVLogger(const std::filesystem::path& path,
                                    const CSVLoggerOptions& options) {
  return std::make_shared<Logger>(path, options);
}

}  // namespace switchyard::callbacks
