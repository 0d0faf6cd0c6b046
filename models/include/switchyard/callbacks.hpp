#pragma once

#include <cstdint>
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

}  // namespace switchyard
