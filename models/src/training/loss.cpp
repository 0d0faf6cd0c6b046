#include "training/loss.hpp"

#include <numbers>
#include <switchyard/ops.hpp>

#include "distributed/process_sum.hpp"
#include "graph/function.hpp"
#include "ops/internal.hpp"
#include "training/codecs.hpp"
#include "training/targets.hpp"

namespace switchyard {
namespace detail {
namespace {

using namespace ops;

constexpr double epsilon = 1e-7;

// Every option that a loss may have. Each class lists those that it does.
struct Settings {
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  double delta = 1;
  std::optional<Index> ignore_class{};
  std::string reduction = "sum_over_batch_size";
};

Tensor last_mean(const Tensor& x) { return mean(x, -1); }

// Labels of 0 and 1 become -1 and 1.
Tensor margin(const Tensor& y_true, const Tensor& y_pred) {
  return relu(1 - where(all((y_true == 0) | (y_true == 1)), 2 * y_true - 1, y_true) * y_pred);
}

Tensor huber(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor error = ops::abs(y_pred - y_true);
  return last_mean(where(error <= settings.delta, 0.5 * square(error),
                         settings.delta * (error - 0.5 * settings.delta)));
}

Tensor cosine_similarity(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const auto unit = [&](const Tensor& x) {
    return x * rsqrt(maximum(sum(square(x), settings.axis, true), epsilon * epsilon));
  };
  return -sum(unit(y_true) * unit(y_pred), settings.axis);
}

Tensor binary_crossentropy(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor target = settings.label_smoothing == 0 ? y_true
                                                      : y_true * (1 - settings.label_smoothing) +
                                                            settings.label_smoothing / 2;
  const Tensor remembered = logits_of_sigmoid(y_pred);
  const Tensor logits = remembered.defined()   ? remembered
                        : settings.from_logits ? y_pred
                                               : Tensor();
  if (logits.defined()) return mean(softplus(logits) - logits * target, settings.axis);
  const Tensor clipped = clip(y_pred, epsilon, 1 - epsilon);
  return -mean(target * ops::log(clipped) + (1 - target) * ops::log(1 - clipped), settings.axis);
}

Tensor class_logits(const Settings& settings, const Tensor& y_pred) {
  const Tensor remembered = settings.axis == -1 ? logits_of_softmax(y_pred) : Tensor();
  return remembered.defined() ? remembered : settings.from_logits ? y_pred : Tensor();
}

Tensor categorical_crossentropy(const Settings& settings, const Tensor& y_true,
                                const Tensor& y_pred) {
  const Tensor classes = cast(dim(y_pred, settings.axis), y_pred.dtype());
  const Tensor target = settings.label_smoothing == 0 ? y_true
                                                      : y_true * (1 - settings.label_smoothing) +
                                                            settings.label_smoothing / classes;
  const Tensor logits = class_logits(settings, y_pred);
  if (logits.defined()) return -sum(target * log_softmax(logits, settings.axis), settings.axis);
  return -sum(
      target * ops::log(clip(y_pred / sum(y_pred, settings.axis, true), epsilon, 1 - epsilon)),
      settings.axis);
}

Terms sparse_crossentropy(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  Tensor labels = sparse_labels(y_true, y_pred);
  const Tensor valid = settings.ignore_class ? labels != *settings.ignore_class : Tensor();
  if (valid.defined()) labels = where(valid, labels, 0);
  const Tensor logits = class_logits(settings, y_pred);
  return {sparse_cross_entropy(
              logits.defined() ? logits : ops::log(clip(y_pred, epsilon, 1 - epsilon)), labels),
          valid};
}

void crossentropy_fields(Fields& f, Settings& settings) {
  f("from_logits", settings.from_logits);
  f("label_smoothing", settings.label_smoothing);
  f("axis", settings.axis);
  require(settings.label_smoothing >= 0 && settings.label_smoothing <= 1,
          "label_smoothing must be in [0, 1], got {}", settings.label_smoothing);
}

void sparse_fields(Fields& f, Settings& settings) {
  f("from_logits", settings.from_logits);
  f("ignore_class", settings.ignore_class);
  f.fixed("axis", -1);
}

struct Kind {
  const char* name;
  const char* short_name;
  Tensor (*dense)(const Settings&, const Tensor& y_true,
                  const Tensor& y_pred);  // Null for the one loss on labels.
  void (*fields)(Fields&, Settings&) = [](Fields&, Settings&) {};
};

constexpr std::array kinds{
    Kind{"MeanSquaredError", "mse",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(square(y_pred - y_true));
         }},
    Kind{"MeanAbsoluteError", "mae",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(ops::abs(y_pred - y_true));
         }},
    Kind{"MeanAbsolutePercentageError", "mape",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return 100 * last_mean(ops::abs(y_pred - y_true) / maximum(ops::abs(y_true), epsilon));
         }},
    Kind{"MeanSquaredLogarithmicError", "msle",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(
               square(ops::log1p(maximum(y_pred, epsilon)) - ops::log1p(maximum(y_true, epsilon))));
         }},
    Kind{"Huber", "huberloss", huber,
         [](Fields& f, Settings& settings) { f.unless_default("delta", settings.delta, 1.0); }},
    Kind{"LogCosh", "logcosherror",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(y_pred - y_true + softplus(2 * (y_true - y_pred)) - std::numbers::ln2);
         }},
    Kind{"Poisson", "poisson",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(y_pred - y_true * ops::log(y_pred + epsilon));
         }},
    Kind{"CosineSimilarity", "cosinesimilarity", cosine_similarity,
         [](Fields& f, Settings& settings) { f.unless_default("axis", settings.axis, -1); }},
    Kind{"KLDivergence", "kld",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return sum(clip(y_true, epsilon, 1) *
                          ops::log(clip(y_true, epsilon, 1) / clip(y_pred, epsilon, 1)),
                      -1);
         }},
    Kind{"Hinge", "hinge",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(margin(y_true, y_pred));
         }},
    Kind{"SquaredHinge", "squaredhinge",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return last_mean(square(margin(y_true, y_pred)));
         }},
    Kind{"CategoricalHinge", "categoricalhinge",
         [](const Settings&, const Tensor& y_true, const Tensor& y_pred) {
           return relu(max((1 - y_true) * y_pred, -1) - sum(y_true * y_pred, -1) + 1);
         }},
    Kind{"BinaryCrossentropy", "bce", binary_crossentropy, crossentropy_fields},
    Kind{"CategoricalCrossentropy", "categoricalcrossentropy", categorical_crossentropy,
         crossentropy_fields},
    Kind{"SparseCategoricalCrossentropy", "sparsecategoricalcrossentropy", nullptr, sparse_fields},
};

const Kind* find_kind(std::string_view name) {
  const std::string wanted = folded_name(name);
  const auto* found = std::ranges::find_if(kinds, [&](const Kind& kind) {
    return wanted == kind.short_name || wanted == folded_name(kind.name);
  });
  return found != kinds.end() ? found : nullptr;
}

const Kind& kind_named(std::string_view name) {
  const Kind* kind = find_kind(name);
  return kind != nullptr ? *kind : find_by_name(kinds, "loss", name);
}

LossSpec::Reduction reduction_named(const std::string& name) {
  using enum LossSpec::Reduction;
  return std::array{mean, mean, weighted_mean, sum}[position_among(
      "reduction", name, {"sum_over_batch_size", "mean", "mean_with_sample_weight", "sum"})];
}

// A loss on predictions of shape (rows,) treats them as one value for each row.
Tensor with_value_axis(const Tensor& y) {
  return dims_of(y).rank() >= 0 && dims_of(y).rank() < 2 ? expand_dims(y, -1) : y;
}

Loss make(std::string_view name, const Settings& settings) {
  const Kind& kind = kind_named(name);
  Config config = write_fields(settings, kind.fields);
  config["reduction"] = settings.reduction;
  const auto terms = [dense = kind.dense, settings](const Tensor& y_true,
                                                    const Tensor& y_pred) -> Terms {
    if (dense == nullptr) return sparse_crossentropy(settings, y_true, y_pred);
    const Tensor predictions = with_value_axis(as_real(y_pred));
    return {dense(settings, dense_targets(y_true, predictions), predictions)};
  };
  return LossSpec::wrap({terms, reduction_named(settings.reduction),
                         keras_object("keras.losses", kind.name, config)});
}

// A loss inside a model is saved with it, and a file cannot name these ops.
Tensors without_internal_ops(const Node& node, Tensors inputs) {
  if (node.op->name == "reshape_like") return {reshape(inputs[0], extents_of(inputs[1]))};
  if (node.op->name != "sparse_cross_entropy") return clone_node(node, std::move(inputs));
  // A negative label must fail too, and not count from the end.
  const Tensor labels = cast_to(inputs[1], int32);
  const Tensor places = expand_dims(where(labels < 0, dim(inputs[0], -1), labels), -1);
  return {-squeeze(take_along_axis(log_softmax(inputs[0]), places, -1), -1)};
}

}  // namespace

Loss LossSpec::wrap(LossSpec spec) {
  Loss loss;
  loss.spec_ = std::make_shared<LossSpec>(std::move(spec));
  return loss;
}

bool LossSpec::exists(std::string_view name) { return find_kind(name) != nullptr; }

Tensor LossSpec::reduce(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights, Cluster* cluster) const {
  const Terms found = terms(y_true, y_pred);
  const Tensor values = as_real(found.values);
  const Tensor valid = combined(spread_over(mask, values), spread_over(found.valid, values));
  const Tensor factors = combined(valid, spread_over(weights, values));
  const Tensor weighted = combined(values, factors);
  if (reduction == Reduction::sum) return ops::sum(weighted);
  const Tensor counts = reduction == Reduction::weighted_mean ? factors : valid;
  if (!counts.defined() && cluster == nullptr) return ops::mean(weighted);
  const Tensor own_count = counts.defined() ? ops::sum(counts) : ops::size(weighted);
  const Tensor count = cluster != nullptr ? sum_over_processes(*cluster, own_count) : own_count;
  return ops::sum(weighted) / ops::where(count == 0, 1, count);
}

Config Codec<Loss>::write(const Loss& value) {
  return LossSpec::of(value) != nullptr ? LossSpec::of(value)->config : Config();
}

Loss Codec<Loss>::read(const Config& config) {
  if (config.is_null()) return {};
  if (config.is_text()) return config.text();
  // Keras writes one of its own loss functions as {"class_name": "function", "config": name}.
  if (config.get("class_name") == "function") return config.at("config").text();
  const Kind& kind = kind_named(keras_class_name(config));
  return make(kind.name,
              read_fields<Settings>(config.get("config"), [&](Fields& f, Settings& settings) {
                kind.fields(f, settings);
                f("reduction", settings.reduction);
                for (const char* key : {"name", "dtype", "fn"}) f.ignored(key);
              }));
}

}  // namespace detail

using namespace detail;

Loss::Loss(const std::string& name) : Loss(make(name, {})) {}

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred,
                        const Tensor& sample_weight) const {
  require(spec_ != nullptr, "this Loss is undefined: nothing was assigned to it");
  const Function loss = trace({}, [&] {
    return Tensors{spec_->reduce(y_true, y_pred, mask_of(y_pred), sample_weight, nullptr)};
  });
  return replay(loss, loss.parameters, without_internal_ops)[0];
}

Loss Loss::from_function(std::function<Tensor(const Tensor&, const Tensor&)> function) {
  require(static_cast<bool>(function), "the function of a loss or metric is empty");
  return LossSpec::wrap(
      {[own = std::move(function)](const Tensor& y_true, const Tensor& y_pred) -> Terms {
        // As in Keras, targets get the predictions' dtype, and a last axis of 1 that they lack.
        Tensor targets = cast_to(y_true, as_real(y_pred).dtype());
        const Dims& wanted = dims_of(y_pred);
        if (targets.rank() + 1 == wanted.rank() && wanted.back() == 1)
          targets = ops::expand_dims(targets, -1);
        if (wanted.ranked() && targets.rank() == wanted.rank() + 1 && dims_of(targets).back() == 1)
          targets = ops::squeeze(targets, -1);
        return {own(targets, y_pred)};
      }});
}

namespace losses {

Loss MeanSquaredError(const LossOptions& options) {
  return make("MeanSquaredError", {.reduction = options.reduction});
}

Loss MeanAbsoluteError(const LossOptions& options) {
  return make("MeanAbsoluteError", {.reduction = options.reduction});
}

Loss MeanAbsolutePercentageError(const LossOptions& options) {
  return make("MeanAbsolutePercentageError", {.reduction = options.reduction});
}

Loss MeanSquaredLogarithmicError(const LossOptions& options) {
  return make("MeanSquaredLogarithmicError", {.reduction = options.reduction});
}

Loss LogCosh(const LossOptions& options) {
  return make("LogCosh", {.reduction = options.reduction});
}

Loss Poisson(const LossOptions& options) {
  return make("Poisson", {.reduction = options.reduction});
}

Loss KLDivergence(const LossOptions& options) {
  return make("KLDivergence", {.reduction = options.reduction});
}

Loss Hinge(const LossOptions& options) { return make("Hinge", {.reduction = options.reduction}); }

Loss SquaredHinge(const LossOptions& options) {
  return make("SquaredHinge", {.reduction = options.reduction});
}

Loss CategoricalHinge(const LossOptions& options) {
  return make("CategoricalHinge", {.reduction = options.reduction});
}

Loss Huber(const HuberOptions& options) {
  return make("Huber", {.delta = options.delta, .reduction = options.reduction});
}

Loss CosineSimilarity(const CosineSimilarityOptions& options) {
  return make("CosineSimilarity", {.axis = options.axis, .reduction = options.reduction});
}

Loss BinaryCrossentropy(const CrossentropyOptions& options) {
  return make(
      "BinaryCrossentropy",
      {options.from_logits, options.label_smoothing, options.axis, {}, {}, options.reduction});
}

Loss CategoricalCrossentropy(const CrossentropyOptions& options) {
  return make(
      "CategoricalCrossentropy",
      {options.from_logits, options.label_smoothing, options.axis, {}, {}, options.reduction});
}

Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options) {
  return make("SparseCategoricalCrossentropy", {.from_logits = options.from_logits,
                                                .ignore_class = options.ignore_class,
                                                .reduction = options.reduction});
}

}  // namespace losses
}  // namespace switchyard
