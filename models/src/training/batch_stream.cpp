#include "training/batch_stream.hpp"

#include <cmath>

namespace switchyard::detail {
namespace {

// Turns class weights into sample weights. Targets are labels, or one-hot along their last axis.
void apply_class_weights(Batch& data, const ClassWeights& class_weight) {
  if (class_weight.empty()) return;
  require(data.sample_weight.entries().empty(),
          "class_weight and sample_weight cannot both be given");
  require(data.y.entries().size() == 1, "class_weight needs a model with one target");
  const Array& targets = data.y.entries()[0].values;
  Dims shape(targets.shape());
  const Index width = shape.rank() >= 2 ? shape.back() : 1;
  if (shape.rank() >= 2) shape = shape.without(shape.rank() - 1);
  Array weights = Array::zeros(shape.to_shape());
  Index row = 0;
  for (float& weight : weights.mutable_values<float>()) {
    const auto at = [&](Index i) {
      return element_at(targets.data(), targets.dtype(), row * width + i);
    };
    Index label = width == 1 ? std::llround(at(0)) : 0;
    for (Index i = 1; i < width; ++i) label = at(i) > at(label) ? i : label;
    const auto found = class_weight.find(label);
    weight = found != class_weight.end() ? static_cast<float>(found->second) : 1;
    ++row;
  }
  data.sample_weight = weights;
}

class ArrayStream : public BatchStream {
 public:
  ArrayStream(Model model, Batch data, const StreamOptions& options, const Exchange& exchange)
      : model_(std::move(model)),
        data_(std::move(data)),
        exchange_(exchange),
        shuffles_(options.shuffle),
        steps_per_epoch_(options.steps_per_epoch),
        examples_(model_, data_.x, data_.y, data_.sample_weight, options.batch_size,
                  {.training = options.training, .cluster = exchange.cluster()}) {}

  Batches& batches() { return examples_.batches(); }

  // One pass over the rows, in one order, may take several epochs.
  Index begin_epoch(int epoch, Index first_batch) override {
    const Index all = batches().count();
    const Index steps = std::min(steps_per_epoch_.value_or(all), all);
    skipped_ = epoch % ceil_div(all, steps) * steps;
    count_ = std::min(steps, all - skipped_);
    if (shuffles_)
      batches().shuffle(impl_of(model_).training.draws.for_shuffling(skipped_ + first_batch));
    return count_;
  }

  std::optional<Share> share_of(Index batch) override {
    if (batch >= count_) return std::nullopt;
    return Share::of(examples_,
                     batches().rows_of(skipped_ + batch, exchange_.rank(), exchange_.size()));
  }

 private:
  Model model_;
  Batch data_;
  const Exchange& exchange_;
  bool shuffles_;
  std::optional<Index> steps_per_epoch_;
  Index skipped_ = 0, count_ = 0;  // Batches before this epoch's, and its own.
  Examples examples_;
};

class SourceStream : public BatchStream {
 public:
  SourceStream(Model model, BatchSource source, const StreamOptions& options,
               const Exchange& exchange)
      : model_(std::move(model)),
        source_(std::move(source)),
        class_weight_(options.class_weight),
        steps_per_epoch_(options.steps_per_epoch),
        purpose_{.training = options.training, .cluster = exchange.cluster()} {
    require(static_cast<bool>(source_), "the batch source is empty");
  }

  Index begin_epoch(int epoch, Index /*first_batch*/) override {
    epoch_ = epoch;
    return steps_per_epoch_.value_or(0);
  }

  std::optional<Share> share_of(Index batch) override {
    examples_.reset();
    if (steps_per_epoch_ && batch >= *steps_per_epoch_) return std::nullopt;
    data_ = source_(epoch_, batch);
    if (!data_) return std::nullopt;
    apply_class_weights(*data_, class_weight_);
    examples_.emplace(model_, data_->x, data_->y, data_->sample_weight, std::nullopt, purpose_);
    return Share::of(*examples_, examples_->batches().rows_of(0));
  }

 private:
  Model model_;
  BatchSource source_;
  ClassWeights class_weight_;
  std::optional<Index> steps_per_epoch_;
  Purpose purpose_;
  int epoch_ = 0;
  std::optional<Batch> data_;
  std::optional<Examples> examples_;
};

}  // namespace

std::pair<std::unique_ptr<BatchStream>, std::unique_ptr<BatchStream>> stream_arrays(
    const Model& model, Batch data, const StreamOptions& options, const Exchange& exchange) {
  std::unique_ptr<ArrayStream> held_out;
  if (options.validation_split != 0) {
    held_out =
        std::make_unique<ArrayStream>(model, data, StreamOptions{options.batch_size}, exchange);
    held_out->batches() = held_out->batches().split_off(options.validation_split);
  }
  apply_class_weights(data, options.class_weight);
  auto kept = std::make_unique<ArrayStream>(model, std::move(data), options, exchange);
  if (held_out) kept->batches().split_off(options.validation_split);
  return {std::move(kept), std::move(held_out)};
}

std::unique_ptr<BatchStream> stream_source(const Model& model, BatchSource source,
                                           const StreamOptions& options, const Exchange& exchange) {
  return std::make_unique<SourceStream>(model, std::move(source), options, exchange);
}

}  // namespace switchyard::detail
