#include <switchyard/callbacks.hpp>

namespace switchyard::callbacks {
namespace {

class Hooks : public Callback {
 public:
  explicit Hooks(LambdaCallbackOptions hooks) : hooks_(std::move(hooks)) {}

  void on_train_begin(const Model& /*model*/) override {
    if (hooks_.on_train_begin) hooks_.on_train_begin();
  }
  void on_epoch_begin(const Model& /*model*/, int epoch) override {
    if (hooks_.on_epoch_begin) hooks_.on_epoch_begin(epoch);
  }
  void on_train_batch_begin(const Model& /*model*/, std::int64_t batch) override {
    if (hooks_.on_train_batch_begin) hooks_.on_train_batch_begin(batch);
  }
  void on_train_batch_end(const Model& /*model*/, std::int64_t batch, const Logs& logs) override {
    if (hooks_.on_train_batch_end) hooks_.on_train_batch_end(batch, logs);
  }
  void on_epoch_end(const Model& /*model*/, int epoch, Logs& logs) override {
    if (hooks_.on_epoch_end) hooks_.on_epoch_end(epoch, logs);
  }
  void on_train_end(const Model& /*model*/) override {
    if (hooks_.on_train_end) hooks_.on_train_end();
  }

 private:
  LambdaCallbackOptions hooks_;
};

}  // namespace

std::shared_ptr<Callback> LambdaCallback(LambdaCallbackOptions options) {
  return std::make_shared<Hooks>(std::move(options));
}

}  // namespace switchyard::callbacks
