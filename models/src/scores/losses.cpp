// Makes a built-in loss from its name, its options or its saved form.
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "scores/codecs.hpp"
#include "scores/loss_kinds.hpp"
#include "scores/targets.hpp"

namespace switchyard {
namespace detail {
namespace {

const LossKind& kind_of_function(const Config& function) {
  const std::string& name = function_name(function);
  const LossKind* kind = find_loss_kind(name);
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
  return dims_of(y).rank() >= 0 && dims_of(y).rank() < 2 ? ops::expand_dims(y, -1) : y;
}

Loss make_loss(std::string_view name, const LossSettings& settings) {
  const LossKind& kind = loss_kind_named(name);
  Config config = write_fields(settings, kind.fields);
  config["reduction"] = settings.reduction;
  const auto terms = [kind, settings](const Tensor& y_true, const Tensor& y_pred) -> Terms {
    if (kind.dense == nullptr) return kind.on_labels(settings, y_true, y_pred);
    const Tensor predictions = with_value_axis(as_real(y_pred));
    return {kind.dense(settings, dense_targets(y_true, predictions), predictions)};
  };
  return LossSpec::wrap(
      {terms, reduction_named(settings.reduction), keras_object("keras.losses", kind.name, config),
       kind.has_binary_labels ? LossSpec::Binary::always : LossSpec::Binary::never});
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
  return folded == "crossentropy" || folded == "ce" ? crossentropy_by_shapes()
                                                    : make_loss(name, {});
}

}  // namespace

std::string LossSpec::class_named(std::string_view name) {
  const LossKind* kind = find_loss_kind(name);
  return kind != nullptr ? kind->name : "";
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
  const LossKind& kind = class_name == "LossFunctionWrapper"
                             ? kind_of_function(config.at("config").at("fn"))
                             : loss_kind_named(class_name);
  return make_loss(kind.name, read_fields<LossSettings>(
                                  config.get("config"), [&](Fields& f, LossSettings& settings) {
                                    kind.fields(f, settings);
                                    std::optional<std::string> reduction = settings.reduction;
                                    f("reduction", reduction);
                                    if (reduction != "auto")
                                      settings.reduction = reduction.value_or("none");
                                    for (const char* key : {"name", "dtype", "fn"}) f.ignored(key);
                                  }));
}

}  // namespace detail

using namespace detail;

Loss::Loss(const std::string& name) : Loss(loss_named(name)) {}

namespace losses {

Loss MeanSquaredError(const LossOptions& options) {
  return make_loss("MeanSquaredError", {.reduction = options.reduction});
}

Loss MeanAbsoluteError(const LossOptions& options) {
  return make_loss("MeanAbsoluteError", {.reduction = options.reduction});
}

Loss MeanAbsolutePercentageError(const LossOptions& options) {
  return make_loss("MeanAbsolutePercentageError", {.reduction = options.reduction});
}

Loss MeanSquaredLogarithmicError(const LossOptions& options) {
  return make_loss("MeanSquaredLogarithmicError", {.reduction = options.reduction});
}

Loss LogCosh(const LossOptions& options) {
  return make_loss("LogCosh", {.reduction = options.reduction});
}

Loss Poisson(const LossOptions& options) {
  return make_loss("Poisson", {.reduction = options.reduction});
}

Loss KLDivergence(const LossOptions& options) {
  return make_loss("KLDivergence", {.reduction = options.reduction});
}

Loss Hinge(const LossOptions& options) {
  return make_loss("Hinge", {.reduction = options.reduction});
}

Loss SquaredHinge(const LossOptions& options) {
  return make_loss("SquaredHinge", {.reduction = options.reduction});
}

Loss CategoricalHinge(const LossOptions& options) {
  return make_loss("CategoricalHinge", {.reduction = options.reduction});
}

Loss Huber(const HuberOptions& options) {
  return make_loss("Huber", {.delta = options.delta, .reduction = options.reduction});
}

Loss CosineSimilarity(const CosineSimilarityOptions& options) {
  return make_loss("CosineSimilarity", {.axis = options.axis, .reduction = options.reduction});
}

Loss BinaryCrossentropy(const CrossentropyOptions& options) {
  return make_loss(
      "BinaryCrossentropy",
      {options.from_logits, options.label_smoothing, options.axis, {}, {}, options.reduction});
}

Loss CategoricalCrossentropy(const CrossentropyOptions& options) {
  return make_loss(
      "CategoricalCrossentropy",
      {options.from_logits, options.label_smoothing, options.axis, {}, {}, options.reduction});
}

Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options) {
  return make_loss("SparseCategoricalCrossentropy", {.from_logits = options.from_logits,
                                                     .ignore_class = options.ignore_class,
                                                     .reduction = options.reduction});
}

Loss BinaryFocalCrossentropy(const BinaryFocalOptions& options) {
  return make_loss("BinaryFocalCrossentropy", {.from_logits = options.from_logits,
                                               .label_smoothing = options.label_smoothing,
                                               .axis = options.axis,
                                               .reduction = options.reduction,
                                               .balances_classes = options.apply_class_balancing,
                                               .alpha = {options.alpha},
                                               .gamma = options.gamma});
}

Loss CategoricalFocalCrossentropy(const CategoricalFocalOptions& options) {
  return make_loss("CategoricalFocalCrossentropy", {.from_logits = options.from_logits,
                                                    .label_smoothing = options.label_smoothing,
                                                    .axis = options.axis,
                                                    .reduction = options.reduction,
                                                    .alpha = options.alpha,
                                                    .gamma = options.gamma});
}

Loss Dice(const DiceOptions& options) {
  return make_loss("Dice", {.reduction = options.reduction, .axes = options.axis});
}

Loss Tversky(const TverskyOptions& options) {
  return make_loss("Tversky", {.reduction = options.reduction,
                               .miss_weight = options.alpha,
                               .excess_weight = options.beta,
                               .axes = options.axis});
}

Loss CTC(const LossOptions& options) { return make_loss("CTC", {.reduction = options.reduction}); }

}  // namespace losses
}  // namespace switchyard
