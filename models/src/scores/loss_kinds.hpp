#pragma once
// The built-in losses: the formula and the options of each.

#include "config/fields.hpp"
#include "scores/loss.hpp"

namespace switchyard::detail {

// Every option that a loss may have. Each class lists those that it does.
struct LossSettings {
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

struct LossKind {
  const char* name;
  const char* short_name;
  Tensor (*dense)(const LossSettings&, const Tensor& y_true, const Tensor& y_pred);
  void (*fields)(Fields&, LossSettings&) = [](Fields&, LossSettings&) {};
  // In place of `dense`.
  Terms (*on_labels)(const LossSettings&, const Tensor& labels, const Tensor& y_pred) = nullptr;
  bool has_binary_labels = false;
};

// By its class or its short name. If there is none, the first gives null and the second throws.
const LossKind* find_loss_kind(std::string_view name);
const LossKind& loss_kind_named(std::string_view name);

}  // namespace switchyard::detail
