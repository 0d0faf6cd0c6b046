#pragma once
// The batches of one epoch after another, from arrays or from a user's source.

#include <memory>

#include "training/examples.hpp"
#include "training/exchange.hpp"

namespace switchyard::detail {

class BatchStream {
 public:
  BatchStream() = default;
  BatchStream(const BatchStream&) = delete;
  BatchStream& operator=(const BatchStream&) = delete;
  virtual ~BatchStream() = default;

  // Returns the number of batches, or 0 if it is not known. Those before `first_batch` were the
  // model's last steps.
  virtual Index begin_epoch(int epoch, Index first_batch) = 0;
  // Nothing after the last batch. Valid until the next call.
  virtual std::optional<Share> share_of(Index batch) = 0;
};

using ClassWeights = std::map<std::int64_t, double>;

struct StreamOptions {
  Index batch_size = 32;
  bool training = false;
  bool shuffle = false;
  ClassWeights class_weight{};
  double validation_split = 0;
  std::optional<Index> steps_per_epoch{};
};

// Each batch is cut among the exchange's processes. The second is the held-out part, or null.
std::pair<std::unique_ptr<BatchStream>, std::unique_ptr<BatchStream>> stream_arrays(
    const Model& model, Batch data, const StreamOptions& options, const Exchange& exchange);
// A source gives each process its own share.
std::unique_ptr<BatchStream> stream_source(const Model& model, BatchSource source,
                                           const StreamOptions& options, const Exchange& exchange);

}  // namespace switchyard::detail
