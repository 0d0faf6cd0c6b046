#pragma once
// The batches of one epoch after another, from arrays or from a user's source.

#include <memory>

#include "training/trainer.hpp"

namespace switchyard::detail {

class Epochs {
 public:
  // A batch that is loaded into its step's executor.
  struct Loaded {
    std::shared_ptr<BatchStep> step;
    RunOptions options;
  };

  Epochs() = default;
  Epochs(const Epochs&) = delete;
  Epochs& operator=(const Epochs&) = delete;
  virtual ~Epochs() = default;

  // Returns the number of batches, or 0 if it is not known. Those before `first_batch` were the
  // model's last steps.
  virtual Index begin(int epoch, Index first_batch) = 0;
  // Nothing after the last batch.
  virtual std::optional<Loaded> load(Index batch) = 0;
  // The batch that was loaded last, again, for the model as it is now.
  virtual Loaded reload(Index batch) = 0;
};

using ClassWeights = std::map<std::int64_t, double>;

struct EpochOptions {
  Index batch_size = 32;
  bool training = false;
  // Whether other processes hold the rest of each batch. Arrays are cut among them; a source gives
  // each its own.
  bool is_shared = false;
  bool shuffle = false;
  ClassWeights class_weight{};
  double validation_split = 0;
};

// The second is the held-out part, or null.
std::pair<std::unique_ptr<Epochs>, std::unique_ptr<Epochs>> array_epochs(
    const Model& model, Batch data, const EpochOptions& options);
std::unique_ptr<Epochs> source_epochs(const Model& model, BatchSource source,
                                      const EpochOptions& options);

}  // namespace switchyard::detail
