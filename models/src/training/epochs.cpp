#include "training/epochs.hpp"

#include <cmath>

#include "core/random.hpp"
#include "distributed/cluster.hpp"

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

Trainer::Reader reader_for(const EpochOptions& options) {
  return options.is_shared ? Trainer::Reader::processes : Trainer::Reader::optimizer;
}

class ArrayEpochs : public Epochs {
 public:
  ArrayEpochs(Model model, Batch data, const EpochOptions& options, bool is_held_out)
      : model_(std::move(model)),
        data_(std::move(data)),
        options_(options),
        is_held_out_(is_held_out) {
    if (!is_held_out) apply_class_weights(data_, options.class_weight);
    prepare();
  }

  Index begin(int /*epoch*/, Index first_batch) override {
    const ModelImpl& model = impl_of(model_);
    if (options_.shuffle && !is_held_out_) {
      shuffle_key_ = mix(~model.seed, model.steps - first_batch);
      prepared_->batches.shuffle(*shuffle_key_);
    }
    return prepared_->batches.count();
  }

  std::optional<Loaded> load(Index batch) override {
    if (batch >= prepared_->batches.count()) return std::nullopt;
    return reload(batch);
  }

  Loaded reload(Index batch) override {
    // A callback may have frozen layers or compiled again.
    if (version_ != trainable_version() || trainer_ != impl_of(model_).compiled) {
      prepare();
      if (shuffle_key_) prepared_->batches.shuffle(*shuffle_key_);
    }
    const Cluster* cluster = options_.is_shared ? Cluster::current.load() : nullptr;
    return Loaded{prepared_->step,
                  prepared_->batches.load(batch, prepared_->step->executor(),
                                          cluster != nullptr ? cluster->rank() : 0,
                                          cluster != nullptr ? cluster->size() : 1)};
  }

 private:
  void prepare() {
    version_ = trainable_version();
    prepared_ = impl_of(model_).trainer().prepare(
        model_, data_.x, data_.y, data_.sample_weight, options_.batch_size,
        options_.training && !is_held_out_, reader_for(options_));
    trainer_ = impl_of(model_).compiled;
    if (options_.validation_split == 0) return;
    Batches tail = prepared_->batches.split_off(options_.validation_split);
    if (is_held_out_) prepared_->batches = std::move(tail);
  }

  Model model_;
  Batch data_;
  EpochOptions options_;
  bool is_held_out_;
  std::optional<std::uint64_t> shuffle_key_;
  std::uint64_t version_ = 0;
  std::shared_ptr<Trainer> trainer_;  // Keeps the optimizer of `prepared_` alive.
  std::optional<Trainer::Prepared> prepared_;
};

class SourceEpochs : public Epochs {
 public:
  SourceEpochs(Model model, BatchSource source, const EpochOptions& options)
      : model_(std::move(model)), source_(std::move(source)), options_(options) {
    require(static_cast<bool>(source_), "the batch source is empty");
  }

  Index begin(int epoch, Index /*first_batch*/) override {
    epoch_ = epoch;
    return 0;
  }

  std::optional<Loaded> load(Index batch) override {
    data_ = source_(epoch_, batch);
    if (!data_) return std::nullopt;
    apply_class_weights(*data_, options_.class_weight);
    return reload(batch);
  }

  Loaded reload(Index /*batch*/) override {
    prepared_ =
        impl_of(model_).trainer().prepare(model_, data_->x, data_->y, data_->sample_weight,
                                          std::nullopt, options_.training, reader_for(options_));
    return Loaded{prepared_->step, prepared_->batches.load(0, prepared_->step->executor())};
  }

 private:
  Model model_;
  BatchSource source_;
  EpochOptions options_;
  int epoch_ = 0;
  std::optional<Batch> data_;
  std::optional<Trainer::Prepared> prepared_;
};

}  // namespace

std::pair<std::unique_ptr<Epochs>, std::unique_ptr<Epochs>> array_epochs(
    const Model& model, Batch data, const EpochOptions& options) {
  std::unique_ptr<Epochs> held_out;
  if (options.validation_split != 0)
    held_out = std::make_unique<ArrayEpochs>(model, data, options, true);
  return {std::make_unique<ArrayEpochs>(model, std::move(data), options, false),
          std::move(held_out)};
}

std::unique_ptr<Epochs> source_epochs(const Model& model, BatchSource source,
                                      const EpochOptions& options) {
  return std::make_unique<SourceEpochs>(model, std::move(source), options);
}

}  // namespace switchyard::detail
