#pragma once

#include <switchyard/losses.hpp>

#include "config/config.hpp"
#include "distributed/cluster.hpp"

namespace switchyard::detail {

// Values for each row or step, and which of them count; `valid` is undefined if all do.
struct Terms {
  Tensor values;
  Tensor valid{};
};

struct LossSpec {
  enum class Reduction : std::uint8_t { mean, weighted_mean, sum, none };

  // Null for no loss.
  static const LossSpec* of(const Loss& loss) { return loss.spec_.get(); }
  static Loss wrap(LossSpec spec);
  // The class that `name` stands for; empty if it is none of the losses.
  static std::string class_named(std::string_view name);

  // The terms times their mask and weights, and for `valid`, what each counts in a mean.
  Terms weigh(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
              const Tensor& weights) const;
  // The loss of a batch. `mask` and `weights` may be undefined. With a `cluster`, it is this
  // process's part of the loss of a batch that several hold.
  Tensor reduce(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                const Tensor& weights, Cluster* cluster) const;

  std::function<Terms(const Tensor& y_true, const Tensor& y_pred)> terms;
  Reduction reduction = Reduction::mean;
  Config config{};
  // For cross-entropies whose labels are from 0 to 1: always, or if a prediction is one value.
  enum class Binary : std::uint8_t { never, always, for_one_value } binary = Binary::never;
};

}  // namespace switchyard::detail
