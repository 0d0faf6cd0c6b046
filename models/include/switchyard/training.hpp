#pragma once
// The options of compile, fit and evaluate.

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/feed.hpp>
#include <switchyard/logs.hpp>
#include <switchyard/losses.hpp>
#include <switchyard/metrics.hpp>
#include <switchyard/optimizers.hpp>
#include <vector>

namespace switchyard {

class Callback;

/// One value for all outputs, a list with one for each, or `{{"output", value}, ...}`. A list may
/// also be a vector of values or of entries.
template <class T>
class ForOutputs {
 public:
  class Entry {
   public:
    template <std::convertible_to<T> U>
    Entry(U value) : parts_{{}, {T(std::move(value))}} {}
    Entry(std::string output, T value) : parts_{std::move(output), {std::move(value)}} {}
    /// Several metrics for one output, or with the name "" for all.
    Entry(std::string output, std::initializer_list<T> values)
        : parts_{std::move(output), values} {}
    template <std::same_as<std::vector<T>> Values>
    Entry(std::string output, Values values) : parts_{std::move(output), std::move(values)} {}

   private:
    friend struct detail::Access;
    struct {
      std::string output;
      std::vector<T> values;
    } parts_;
  };

  ForOutputs() = default;
  template <std::convertible_to<T> U>
  ForOutputs(U value) : parts_{Entry(std::move(value))} {}
  ForOutputs(std::initializer_list<Entry> list) : parts_(list) {}
  template <std::convertible_to<Entry> U>
  ForOutputs(const std::vector<U>& list) : parts_(list.begin(), list.end()) {}

 private:
  friend struct detail::Access;
  std::vector<Entry> parts_;
};

struct CompileOptions {
  Optimizer optimizer = "rmsprop";
  /// Without any, the model trains on added losses alone.
  ForOutputs<Loss> loss{};
  ForOutputs<double> loss_weights{};
  /// As in Keras, a list as long as the outputs has one for each. Any other is for every output.
  ForOutputs<Metric> metrics{};
  /// These take sample weights into account; `metrics` do not.
  ForOutputs<Metric> weighted_metrics{};
};

/// Inputs, targets and optional sample weights: one for each row, for all outputs or for each.
struct Batch {
  Feed x{};
  Feed y{};
  Feed sample_weight{};
};

/// Gives batch `index` of an epoch, or nothing after the last. For data larger than memory.
using BatchSource = std::function<std::optional<Batch>(int epoch, std::int64_t index)>;

struct FitOptions {
  std::int64_t batch_size = 32;
  /// The epoch to stop before.
  int epochs = 1;
  /// To std::clog: 0 nothing, 1 a progress bar on a terminal and lines elsewhere, 2 lines.
  int verbose = 1;
  std::vector<std::shared_ptr<Callback>> callbacks{};
  /// The share of rows, from the end, to hold out.
  double validation_split = 0;
  Batch validation_data{};
  bool shuffle = true;
  /// By label; 1 for a label that is left out. For a model with one output.
  std::map<std::int64_t, double> class_weight{};
  Feed sample_weight{};
  int initial_epoch = 0;
  int validation_freq = 1;
  BatchSource validation_source{};
  /// Receives the training rows that each branch took in the last epoch.
  RouteCounts* routes = nullptr;
  /// In place of `initial_epoch`: starts at the batch after the last one that `fit` gave this
  /// model, also across `save` and `load_model`. Within an epoch, it throws if the batches differ
  /// in size or count.
  bool resume = false;
  /// An epoch ends after this many batches at most. With arrays, the next epoch goes on from there
  /// until all have been used. A source is asked for each epoch from index 0.
  std::optional<std::int64_t> steps_per_epoch{};
};

struct EvaluateOptions {
  std::int64_t batch_size = 32;
  int verbose = 1;
  Feed sample_weight{};
  RouteCounts* routes = nullptr;
};

}  // namespace switchyard
