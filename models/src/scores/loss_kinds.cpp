#include "scores/loss_kinds.hpp"

#include <numbers>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "scores/ctc.hpp"
#include "scores/targets.hpp"

namespace switchyard::detail {
namespace {

using namespace ops;

Tensor last_mean(const Tensor& x) { return mean(x, -1); }

// Labels of 0 and 1 become -1 and 1.
Tensor margin(const Tensor& y_true, const Tensor& y_pred) {
  return relu(1 - where(all((y_true == 0) | (y_true == 1)), 2 * y_true - 1, y_true) * y_pred);
}

Tensor huber(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor error = ops::abs(y_pred - y_true);
  return last_mean(where(error <= settings.delta, 0.5 * square(error),
                         settings.delta * (error - 0.5 * settings.delta)));
}

Tensor cosine_similarity(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const auto unit = [&](const Tensor& x) {
    return x * rsqrt(maximum(sum(square(x), settings.axis, true), epsilon * epsilon));
  };
  return -sum(unit(y_true) * unit(y_pred), settings.axis);
}

Tensor smoothed(const LossSettings& settings, const Tensor& y_true, const Operand& classes) {
  const double share = settings.label_smoothing;
  return share == 0 ? y_true : y_true * (1 - share) + scalar(share, y_true.dtype()) / classes;
}

// For each element. `logits` is undefined if they are not known.
Tensor binary_surprise(const Tensor& target, const Tensor& probability, const Tensor& logits) {
  if (logits.defined()) return softplus(logits) - logits * target;
  const Tensor clipped = clip(probability, epsilon, 1 - epsilon);
  return -(target * ops::log(clipped) + (1 - target) * ops::log(1 - clipped));
}

Tensor binary_crossentropy(const LossSettings& settings, const Tensor& y_true,
                           const Tensor& y_pred) {
  const Tensor remembered = logits_of_sigmoid(y_pred);
  const Tensor logits = remembered.defined()   ? remembered
                        : settings.from_logits ? y_pred
                                               : Tensor();
  return mean(binary_surprise(smoothed(settings, y_true, 2), y_pred, logits), settings.axis);
}

Tensor binary_focal(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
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

Tensor class_logits(const LossSettings& settings, const Tensor& y_pred) {
  const Tensor remembered = settings.axis == -1 ? logits_of_softmax(y_pred) : Tensor();
  return remembered.defined() ? remembered : settings.from_logits ? y_pred : Tensor();
}

Tensor smoothed_classes(const LossSettings& settings, const Tensor& y_true) {
  return smoothed(settings, y_true, cast(dim(y_true, settings.axis), y_true.dtype()));
}

Tensor clipped_shares(const Tensor& scores, int axis) {
  return clip(scores / sum(scores, axis, true), epsilon, 1 - epsilon);
}

Tensor categorical_crossentropy(const LossSettings& settings, const Tensor& y_true,
                                const Tensor& y_pred) {
  const Tensor logits = class_logits(settings, y_pred);
  const Tensor logarithms = logits.defined() ? log_softmax(logits, settings.axis)
                                             : ops::log(clipped_shares(y_pred, settings.axis));
  return -sum(smoothed_classes(settings, y_true) * logarithms, settings.axis);
}

Tensor categorical_focal(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const int axis = settings.axis;
  const Tensor shares = clipped_shares(settings.from_logits ? softmax(y_pred, axis) : y_pred, axis);
  const Tensor alpha =
      constant(Array::from(settings.alpha, {settings.alpha.size()}).astype(y_pred.dtype()));
  const Tensor terms =
      power(1 - shares, settings.gamma) * smoothed_classes(settings, y_true) * ops::log(shares);
  return -sum(in_context("alpha", [&] { return alpha * terms; }), axis);
}

Tensor dice(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
  return 1 -
         2 * sum(y_true * y_pred, settings.axes) / (sum(y_true + y_pred, settings.axes) + epsilon);
}

Tensor tversky(const LossSettings& settings, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor overlap = sum(y_true * y_pred, settings.axes);
  const Tensor errors = sum(
      settings.miss_weight * y_true * (1 - y_pred) + settings.excess_weight * y_pred * (1 - y_true),
      settings.axes);
  return 1 - overlap / (overlap + errors + epsilon);
}

Terms sparse_crossentropy(const LossSettings& settings, const Tensor& y_true,
                          const Tensor& y_pred) {
  Tensor labels = sparse_labels(y_true, y_pred);
  const Tensor valid = settings.ignore_class ? labels != *settings.ignore_class : Tensor();
  if (valid.defined()) labels = where(valid, labels, 0);
  const Tensor logits = class_logits(settings, y_pred);
  return {sparse_cross_entropy(
              logits.defined() ? logits : ops::log(clip(y_pred, epsilon, 1 - epsilon)), labels),
          valid};
}

void crossentropy_fields(Fields& f, LossSettings& settings) {
  f("from_logits", settings.from_logits);
  f("label_smoothing", settings.label_smoothing);
  f("axis", settings.axis);
  require(settings.label_smoothing >= 0 && settings.label_smoothing <= 1,
          "label_smoothing must be in [0, 1], got {}", settings.label_smoothing);
}

void sparse_fields(Fields& f, LossSettings& settings) {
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

void focal_fields(Fields& f, LossSettings& settings) {
  crossentropy_fields(f, settings);
  list_field(f, "alpha", settings.alpha);
  f("gamma", settings.gamma);
  require(!settings.alpha.empty(), "alpha needs a value");
  require(settings.gamma >= 0, "gamma cannot be {}", settings.gamma);
}

void binary_focal_fields(Fields& f, LossSettings& settings) {
  focal_fields(f, settings);
  f("apply_class_balancing", settings.balances_classes);
  require(settings.alpha.size() == 1, "alpha takes one value, got {}", settings.alpha.size());
}

void tversky_fields(Fields& f, LossSettings& settings) {
  f("alpha", settings.miss_weight);
  f("beta", settings.excess_weight);
  list_field(f, "axis", settings.axes);
}

constexpr std::array loss_kinds{
    LossKind{"MeanSquaredError", "mse",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(square(y_pred - y_true));
             }},
    LossKind{"MeanAbsoluteError", "mae",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(ops::abs(y_pred - y_true));
             }},
    LossKind{"MeanAbsolutePercentageError", "mape",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return 100 *
                      last_mean(ops::abs(y_pred - y_true) / maximum(ops::abs(y_true), epsilon));
             }},
    LossKind{"MeanSquaredLogarithmicError", "msle",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(square(ops::log1p(maximum(y_pred, epsilon)) -
                                       ops::log1p(maximum(y_true, epsilon))));
             }},
    LossKind{
        "Huber", "huberloss", huber,
        [](Fields& f, LossSettings& settings) { f.unless_default("delta", settings.delta, 1.0); }},
    LossKind{"LogCosh", "logcosherror",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(y_pred - y_true + softplus(2 * (y_true - y_pred)) -
                                std::numbers::ln2);
             }},
    LossKind{"Poisson", "poisson",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(y_pred - y_true * ops::log(y_pred + epsilon));
             }},
    LossKind{
        "CosineSimilarity", "cosinesimilarity", cosine_similarity,
        [](Fields& f, LossSettings& settings) { f.unless_default("axis", settings.axis, -1); }},
    LossKind{"KLDivergence", "kld",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return sum(clip(y_true, epsilon, 1) *
                              ops::log(clip(y_true, epsilon, 1) / clip(y_pred, epsilon, 1)),
                          -1);
             }},
    LossKind{"Hinge", "hinge",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(margin(y_true, y_pred));
             }},
    LossKind{"SquaredHinge", "squaredhinge",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return last_mean(square(margin(y_true, y_pred)));
             }},
    LossKind{"CategoricalHinge", "categoricalhinge",
             [](const LossSettings&, const Tensor& y_true, const Tensor& y_pred) {
               return relu(max((1 - y_true) * y_pred, -1) - sum(y_true * y_pred, -1) + 1);
             }},
    LossKind{"BinaryCrossentropy", "bce", binary_crossentropy, crossentropy_fields, nullptr, true},
    LossKind{"CategoricalCrossentropy", "categoricalcrossentropy", categorical_crossentropy,
             crossentropy_fields},
    LossKind{"SparseCategoricalCrossentropy", "sparsecategoricalcrossentropy", nullptr,
             sparse_fields, sparse_crossentropy},
    LossKind{"BinaryFocalCrossentropy", "binaryfocalcrossentropy", binary_focal,
             binary_focal_fields, nullptr, true},
    LossKind{"CategoricalFocalCrossentropy", "categoricalfocalcrossentropy", categorical_focal,
             focal_fields},
    LossKind{"Dice", "dice", dice,
             [](Fields& f, LossSettings& settings) { list_field(f, "axis", settings.axes); }},
    LossKind{"Tversky", "tversky", tversky, tversky_fields},
    LossKind{"CTC", "ctc", nullptr, [](Fields&, LossSettings&) {},
             [](const LossSettings&, const Tensor& labels, const Tensor& y_pred) {
               return Terms{ctc_loss(labels, as_real(y_pred))};
             }},
};

}  // namespace

const LossKind* find_loss_kind(std::string_view name) {
  const std::string wanted = folded_name(name);
  const auto* found = std::ranges::find_if(loss_kinds, [&](const LossKind& kind) {
    return wanted == kind.short_name || wanted == folded_name(kind.name);
  });
  return found != loss_kinds.end() ? found : nullptr;
}

const LossKind& loss_kind_named(std::string_view name) {
  const LossKind* kind = find_loss_kind(name);
  return kind != nullptr ? *kind : find_by_name(loss_kinds, "loss", name);
}

}  // namespace switchyard::detail
