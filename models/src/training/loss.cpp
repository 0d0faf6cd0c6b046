#include "training/loss.hpp"

#include <numbers>
#include <switchyard/ops.hpp>

#include "distributed/process_sum.hpp"
#include "graph/function.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "training/codecs.hpp"
#include "training/ctc.hpp"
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
  bool balances_classes = false;
  std::vector<double> alpha{0.25};
  double gamma = 2;
  double miss_weight = 0.5, excess_weight = 0.5;
  std::vector<int> axes{};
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

Tensor smoothed(const Settings& settings, const Tensor& y_true, const Operand& classes) {
  const double share = settings.label_smoothing;
  return share == 0 ? y_true : y_true * (1 - share) + scalar(share, y_true.dtype()) / classes;
}

// For each element. `logits` is undefined if they are not known.
Tensor binary_surprise(const Tensor& target, const Tensor& probability, const Tensor& logits) {
  if (logits.defined()) return softplus(logits) - logits * target;
  const Tensor clipped = clip(probability, epsilon, 1 - epsilon);
  return -(target * ops::log(clipped) + (1 - target) * ops::log(1 - clipped));
}

Tensor binary_crossentropy(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor remembered = logits_of_sigmoid(y_pred);
  const Tensor logits = remembered.defined()   ? remembered
                        : settings.from_logits ? y_pred
                                               : Tensor();
  return mean(binary_surprise(smoothed(settings, y_true, 2), y_pred, logits), settings.axis);
}

Tensor binary_focal(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor target = smoothed(settings, y_true, 2);
  const Tensor probability = settings.from_logits ? sigmoid(y_pred) : y_pred;
  const Tensor logits = settings.from_logits ? y_pred : logits_of_sigmoid(y_pred);
  const Tensor miss = target * (1 - probability) + (1 - target) * probability;
  // Below a gamma of 1, the slope at a perfect prediction would be infinite.
  Tensor terms =
      power(maximum(miss, 1e-30), settings.gamma) * binary_surprise(target, probability, logits);
  const double alpha = settings.alpha[0];
  if (settings.balances_classes) terms *= target * alpha + (1 - target) * (1 - alpha);
  return mean(terms, settings.axis);
}

Tensor class_logits(const Settings& settings, const Tensor& y_pred) {
  const Tensor remembered = settings.axis == -1 ? logits_of_softmax(y_pred) : Tensor();
  return remembered.defined() ? remembered : settings.from_logits ? y_pred : Tensor();
}

Tensor smoothed_classes(const Settings& settings, const Tensor& y_true) {
  return smoothed(settings, y_true, cast(dim(y_true, settings.axis), y_true.dtype()));
}

Tensor clipped_shares(const Tensor& scores, int axis) {
  return clip(scores / sum(scores, axis, true), epsilon, 1 - epsilon);
}

Tensor categorical_crossentropy(const Settings& settings, const Tensor& y_true,
                                const Tensor& y_pred) {
  const Tensor logits = class_logits(settings, y_pred);
  const Tensor logarithms = logits.defined() ? log_softmax(logits, settings.axis)
                                             : ops::log(clipped_shares(y_pred, settings.axis));
  return -sum(smoothed_classes(settings, y_true) * logarithms, settings.axis);
}

Tensor categorical_focal(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const int axis = settings.axis;
  const Tensor shares = clipped_shares(settings.from_logits ? softmax(y_pred, axis) : y_pred, axis);
  const Tensor alpha =
      constant(Array::from(settings.alpha, {settings.alpha.size()}).astype(y_pred.dtype()));
  const Tensor terms =
      power(1 - shares, settings.gamma) * smoothed_classes(settings, y_true) * ops::log(shares);
  return -sum(in_context("alpha", [&] { return alpha * terms; }), axis);
}

Tensor dice(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  return 1 -
         2 * sum(y_true * y_pred, settings.axes) / (sum(y_true + y_pred, settings.axes) + epsilon);
}

Tensor tversky(const Settings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor overlap = sum(y_true * y_pred, settings.axes);
  const Tensor errors = sum(
      settings.miss_weight * y_true * (1 - y_pred) + settings.excess_weight * y_pred * (1 - y_true),
      settings.axes);
  return 1 - overlap / (overlap + errors + epsilon);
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

// Keras takes nothing, one value or a list.
template <class T>
void list_field(Fields& f, const char* key, std::vector<T>& values) {
  Config value = values.empty()       ? Config()
                 : values.size() == 1 ? Config(values[0])
                                      : Codec<std::vector<T>>::write(values);
  f.unless_default(key, value);
  values = Codec<std::vector<T>>::read(value);
}

void focal_fields(Fields& f, Settings& settings) {
  crossentropy_fields(f, settings);
  list_field(f, "alpha", settings.alpha);
  f("gamma", settings.gamma);
  require(!settings.alpha.empty(), "alpha needs a value");
  require(settings.gamma >= 0, "gamma cannot be {}", settings.gamma);
}

void binary_focal_fields(Fields& f, Settings& settings) {
  focal_fields(f, settings);
  f("apply_class_balancing", settings.balances_classes);
  require(settings.alpha.size() == 1, "alpha takes one value, got {}", settings.alpha.size());
}

void tversky_fields(Fields& f, Settings& settings) {
  f("alpha", settings.miss_weight);
  f("beta", settings.excess_weight);
  list_field(f, "axis", settings.axes);
}

struct Kind {
  const char* name;
  const char* short_name;
  Tensor (*dense)(const Settings&, const Tensor& y_true, const Tensor& y_pred);
  void (*fields)(Fields&, Settings&) = [](Fields&, Settings&) {};
  // In place of `dense`.
  Terms (*on_labels)(const Settings&, const Tensor& labels, const Tensor& y_pred) = nullptr;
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
    Kind{"SparseCategoricalCrossentropy", "sparsecategoricalcrossentropy", nullptr, sparse_fields,
         sparse_crossentropy},
    Kind{"BinaryFocalCrossentropy", "binaryfocalcrossentropy", binary_focal, binary_focal_fields},
    Kind{"CategoricalFocalCrossentropy", "categoricalfocalcrossentropy", categorical_focal,
         focal_fields},
    Kind{"Dice", "dice", dice,
         [](Fields& f, Settings& settings) { list_field(f, "axis", settings.axes); }},
    Kind{"Tversky", "tversky", tversky, tversky_fields},
    Kind{"CTC", "ctc", nullptr, [](Fields&, Settings&) {},
         [](const Settings&, const Tensor& labels, const Tensor& y_pred) {
           return Terms{ctc_loss(labels, as_real(y_pred))};
         }},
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

const Kind& kind_of_function(const Config& function) {
  const std::string& name = function_name(function);
  const Kind* kind = find_kind(name);
  if (kind == nullptr || name != snake_case(kind->name)) fail_custom_function(name);
  return *kind;
}

LossSpec::Reduction reduction_named(const std::string& name) {
  using enum LossSpec::Reduction;
  return std::array{mean, mean, weighted_mean, sum, none}[position_among(
      "reduction", name,
      {"sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none"})];
}

// A loss on predictions of shape (rows,) treats them as one value for each row.
Tensor with_value_axis(const Tensor& y) {
  return dims_of(y).rank() >= 0 && dims_of(y).rank() < 2 ? expand_dims(y, -1) : y;
}

Loss make(std::string_view name, const Settings& settings) {
  const Kind& kind = kind_named(name);
  Config config = write_fields(settings, kind.fields);
  config["reduction"] = settings.reduction;
  const auto terms = [kind, settings](const Tensor& y_true, const Tensor& y_pred) -> Terms {
    if (kind.dense == nullptr) return kind.on_labels(settings, y_true, y_pred);
    const Tensor predictions = with_value_axis(as_real(y_pred));
    return {kind.dense(settings, dense_targets(y_true, predictions), predictions)};
  };
  const bool is_binary = kind.dense == binary_crossentropy || kind.dense == binary_focal;
  return LossSpec::wrap({terms, reduction_named(settings.reduction),
                         keras_object("keras.losses", kind.name, config),
                         is_binary ? LossSpec::Binary::always : LossSpec::Binary::never});
}

Loss crossentropy_by_shapes() {
  const auto terms = [](const Tensor& y_true, const Tensor& y_pred) {
    const Index classes = y_pred.rank() < 2 ? 1 : dims_of(y_pred).back();
    require(classes >= 0, "predictions of shape {} do not tell which crossentropy is meant",
            dims_of(y_pred));
    const bool has_labels = y_true.rank() < y_pred.rank() || dims_of(y_true).back() == 1;
    const Loss chosen(classes == 1 ? "binary_crossentropy"
                      : has_labels ? "sparse_categorical_crossentropy"
                                   : "categorical_crossentropy");
    return LossSpec::of(chosen)->terms(y_true, y_pred);
  };
  return LossSpec::wrap(
      {.terms = terms, .config = "crossentropy", .binary = LossSpec::Binary::for_one_value});
}

Loss loss_named(const std::string& name) {
  const std::string folded = folded_name(name);
  return folded == "crossentropy" || folded == "ce" ? crossentropy_by_shapes() : make(name, {});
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

std::string LossSpec::class_named(std::string_view name) {
  const Kind* kind = find_kind(name);
  return kind != nullptr ? kind->name : "";
}

Terms LossSpec::weigh(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                      const Tensor& weights) const {
  const Terms found = terms(y_true, y_pred);
  Tensor values = as_real(found.values);
  // One value for the whole batch stands for each row or step.
  if (const Tensor& given = mask.defined() ? mask : weights;
      given.defined() && dims_of(values).rank() == 0)
    values = broadcast_like(values, given);
  const Tensor valid = combined(spread_over(mask, values), spread_over(found.valid, values));
  const Tensor factors = combined(valid, spread_over(weights, values));
  return {combined(values, factors), reduction == Reduction::weighted_mean ? factors
                                     : reduction == Reduction::mean        ? valid
                                                                           : Tensor()};
}

Tensor LossSpec::reduce(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights, Cluster* cluster) const {
  const auto [weighted, counts] = weigh(y_true, y_pred, mask, weights);
  const Tensor total = ops::sum(weighted);
  if (reduction == Reduction::sum) return total;
  Tensor average;
  if (!counts.defined() && cluster == nullptr) {
    average = ops::mean(weighted);
  } else {
    const Tensor own_count = counts.defined() ? ops::sum(counts) : ops::size(weighted);
    const Tensor count = cluster != nullptr ? sum_over_processes(*cluster, own_count) : own_count;
    average = total / ops::where(count == 0, 1, count);
  }
  if (reduction != Reduction::none) return average;
  // Keras then logs the mean, but takes the gradient of the sum.
  return ops::stop_gradient(average) + (total - ops::stop_gradient(total));
}

void fail_custom_function(const std::string& name) {
  fail("\"{}\" is a custom Python function, or one of Keras's that is not supported", name);
}

const std::string& function_name(const Config& function) {
  if (function.is_text()) return function.text();
  require(function.get("class_name") == "function", "expected a named function, got {}",
          function.get("class_name"));
  const std::string& name = function.at("config").text();
  // Keras gives a function that is not registered the module "builtins", whoever wrote it.
  const Config& module = function.get("module");
  if (module.is_text() && module != "builtins" && module.text().find("keras") == std::string::npos)
    fail_custom_function(name);
  return name;
}

Config Codec<Loss>::write(const Loss& value) {
  return LossSpec::of(value) != nullptr ? LossSpec::of(value)->config : Config();
}

Loss Codec<Loss>::read(const Config& config) {
  if (config.is_null()) return {};
  if (config.is_text()) return config.text();
  if (config.get("class_name") == "function") return kind_of_function(config).name;
  const std::string& class_name = keras_class_name(config);
  const Kind& kind = class_name == "LossFunctionWrapper"
                         ? kind_of_function(config.at("config").at("fn"))
                         : kind_named(class_name);
  return make(kind.name,
              read_fields<Settings>(config.get("config"), [&](Fields& f, Settings& settings) {
                kind.fields(f, settings);
                std::optional<std::string> reduction = settings.reduction;
                f("reduction", reduction);
                if (reduction != "auto") settings.reduction = reduction.value_or("none");
                for (const char* key : {"name", "dtype", "fn"}) f.ignored(key);
              }));
}

}  // namespace detail

using namespace detail;

Loss::Loss(const std::string& name) : Loss(loss_named(name)) {}

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred,
                        const Tensor& sample_weight) const {
  require(spec_ != nullptr, "this Loss is undefined: nothing was assigned to it");
  const Function loss = trace({}, [&] {
    if (spec_->reduction == LossSpec::Reduction::none)
      return Tensors{spec_->weigh(y_true, y_pred, mask_of(y_pred), sample_weight).values};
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

Loss BinaryFocalCrossentropy(const BinaryFocalOptions& options) {
  return make("BinaryFocalCrossentropy", {.from_logits = options.from_logits,
                                          .label_smoothing = options.label_smoothing,
                                          .axis = options.axis,
                                          .reduction = options.reduction,
                                          .balances_classes = options.apply_class_balancing,
                                          .alpha = {options.alpha},
                                          .gamma = options.gamma});
}

Loss CategoricalFocalCrossentropy(const CategoricalFocalOptions& options) {
  return make("CategoricalFocalCrossentropy", {.from_logits = options.from_logits,
                                               .label_smoothing = options.label_smoothing,
                                               .axis = options.axis,
                                               .reduction = options.reduction,
                                               .alpha = options.alpha,
                                               .gamma = options.gamma});
}

Loss Dice(const DiceOptions& options) {
  return make("Dice", {.reduction = options.reduction, .axes = options.axis});
}

Loss Tversky(const TverskyOptions& options) {
  return make("Tversky", {.reduction = options.reduction,
                          .miss_weight = options.alpha,
                          .excess_weight = options.beta,
                          .axes = options.axis});
}

Loss CTC(const LossOptions& options) { return make("CTC", {.reduction = options.reduction}); }

}  // namespace losses
}  // namespace switchyard
