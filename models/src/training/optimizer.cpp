// One step of an optimizer.
#include "training/optimizer.hpp"

#include <cmath>
#include <switchyard/settings.hpp>

#include "core/memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/denormals.hpp"
#include "kernels/factored.hpp"
#include "runtime/options.hpp"
#include "runtime/profile.hpp"

namespace switchyard {
namespace detail {
namespace {

double sum_of_squares(const void* values, DType dtype, Index count) {
  return visit_real(dtype, [&]<class T>(T) {
    const auto* x = static_cast<const T*>(values);
    std::array<double, 8> sums{};  // Several, so that the additions overlap.
    Index i = 0;
    for (; i + 8 <= count; i += 8) {
      for (int j = 0; j < 8; ++j) sums[j] += static_cast<double>(x[i + j]) * x[i + j];
    }
    for (; i < count; ++i) sums[0] += static_cast<double>(x[i]) * x[i];
    double total = 0;
    for (const double sum : sums) total += sum;
    return total;
  });
}

Index bytes_in(const Array& array) { return array.size() * bytes_of(array.dtype()); }

}  // namespace

std::array<bool, 3> OptimizerSettings::used_slots() const {
  if (rule == UpdateRule::sgd) return {momentum != 0, false, false};
  if (rule == UpdateRule::adagrad) return {true, false, false};
  return {true, rule == UpdateRule::adam || momentum != 0, variant};
}

WeightSlots& OptimizerState::slots_for(const Variable& variable) {
  Weight& weight = weight_of(variable);
  const auto [place, is_new] = slots_.try_emplace(&weight, WeightSlots{variable, &weight});
  if (is_new) entries_.push_back(&place->second);
  return place->second;
}

void OptimizerState::allocate_slots(WeightSlots& entry) const {
  if (entry.is_allocated) return;
  const Array& value = entry.weight->value;
  for (std::size_t i = 0; i < entry.slots.size(); ++i) {
    if (settings.used_slots()[i]) entry.slots[i] = Array::zeros(value.shape(), value.dtype());
  }
  if (settings.rule == UpdateRule::adagrad) {
    visit_real(value.dtype(), [&]<class T>(T) {
      std::ranges::fill(entry.slots[0].mutable_values<T>(),
                        static_cast<T>(settings.initial_accumulator_value));
    });
  }
  if (settings.use_ema) entry.average = value.copy();
  if (settings.gradient_accumulation_steps)
    entry.accumulated = Array::zeros(value.shape(), value.dtype());
  entry.is_allocated = true;
}

bool OptimizerState::accumulate(std::span<const WeightGradient> gradients) {
  for (const auto& [entry, values, factor_rows] : gradients) {
    Array& sum = entry->accumulated;
    add_arrays(sum.dtype(), sum.data(), values, sum.mutable_data(), sum.size());
    entry->has_accumulated = true;
  }
  return (calls + 1) % *settings.gradient_accumulation_steps == 0;
}

void OptimizerState::clip_by_norm() {
  const auto squares = [](const Job& job) {
    const Array& value = job.entry->weight->value;
    return sum_of_squares(job.span.gradients, value.dtype(), value.size()) *
           std::pow(job.settings.gradient_scale, 2);
  };
  const auto factor = [](double limit, double sum) {
    return limit / std::max(std::sqrt(sum), limit);
  };
  double total = 0;
  for (Job& job : jobs_) {
    if (settings.clipnorm) job.settings.gradient_scale *= factor(*settings.clipnorm, squares(job));
    if (settings.global_clipnorm) total += squares(job);
  }
  for (Job& job : jobs_) {
    if (settings.global_clipnorm)
      job.settings.gradient_scale *= factor(*settings.global_clipnorm, total);
  }
}

void OptimizerState::apply(std::span<const WeightGradient> gradients, Threads& threads,
                           bool tuned) {
  const StepTimer timer(nullptr, "optimizer");
  const FlushDenormals flush;
  for (const WeightGradient& gradient : gradients) allocate_slots(*gradient.slots);
  jobs_.clear();
  jobs_.reserve(entries_.size());

  const double rate = settings.learning_rate(iterations());
  const UpdateSettings common{
      .rule = settings.rule,
      .rate = rate,
      .gradient_scale = 1 / static_cast<double>(settings.gradient_accumulation_steps.value_or(1)),
      .clip_value = settings.clipvalue.value_or(0),
      .decay = rate * settings.weight_decay.value_or(0),
      .momentum = settings.momentum,
      .square_decay = settings.square_decay,
      .epsilon = settings.epsilon,
      .variant = settings.variant};
  Index elements = 0;
  const auto add_job = [&](WeightSlots& entry, const void* values) {
    Job& job = jobs_.emplace_back(
        Job{&entry, {entry.weight->value.mutable_data(), values, {}}, common, elements});
    for (std::size_t i = 0; i < entry.slots.size(); ++i)
      job.span.slots[i] = entry.slots[i].mutable_data();
    elements += round_up(entry.weight->value.size(), cache_line);
    const auto step = static_cast<double>(++entry.steps);
    if (settings.rule != UpdateRule::adam) return;
    const bool repeats = jobs_.size() > 1 && jobs_[jobs_.size() - 2].entry->steps == entry.steps;
    job.settings.rate = repeats ? jobs_[jobs_.size() - 2].settings.rate
                                : rate * std::sqrt(1 - std::pow(settings.square_decay, step)) /
                                      (1 - std::pow(settings.momentum, step));
  };
  if (!settings.gradient_accumulation_steps) {
    for (const auto& [entry, values, factor_rows] : gradients) {
      add_job(*entry, values);
      jobs_.back().factor_rows = factor_rows;
    }
  } else if (accumulate(gradients)) {
    for (WeightSlots* entry : entries_) {
      if (entry->has_accumulated) add_job(*entry, entry->accumulated.data());
    }
  }
  clip_by_norm();

  // Several parts for each thread, since those in factors cost more.
  const Index lanes = threads.count_for(64 * elements);
  const Index parts = lanes == 1 ? 1 : 8 * lanes;
  const Index part_size = round_up(ceil_div(elements, parts), cache_line);
  threads.for_each(parts, [&](Index part, int lane) {
    update_range(part * part_size, (part + 1) * part_size, tuned, threads.lane(lane));
  });
  for (const Job& job : jobs_) finish_update(*job.entry);
  ++calls;
}

void OptimizerState::update_range(Index begin, Index end, bool tuned, Threads& lane) const {
  for (const Job& job : jobs_) {
    if (job.first >= end) break;
    const Array& value = job.entry->weight->value;
    const Index from = std::max<Index>(begin - job.first, 0);
    const Index to = std::min(end - job.first, value.size());
    if (from >= to) continue;
    if (job.factor_rows > 0) {
      update_from_factors(job.settings, job.span, job.factor_rows, value.shape()[0],
                          value.shape()[1], from, to, lane);
    } else {
      update_weights(job.settings, value.dtype(), job.span, from, to, tuned);
    }
  }
}

void OptimizerState::finish_update(WeightSlots& entry) const {
  Array& value = entry.weight->value;
  if (std::exchange(entry.has_accumulated, false))
    zero_bytes(entry.accumulated.mutable_data(), bytes_in(value));
  if (settings.use_ema) {
    visit_real(value.dtype(), [&]<class T>(T) {
      const auto kept = static_cast<T>(entry.steps > 1 ? settings.ema_momentum : 0);
      const T* now = value.values<T>().data();
      for (T& average : entry.average.mutable_values<T>())
        average = kept * average + (1 - kept) * *now++;
    });
    const Index period = settings.ema_overwrite_frequency.value_or(0);
    if (period > 0 && (iterations() + 1) % period == 0)
      copy_bytes(value.mutable_data(), entry.average.data(), bytes_in(value));
  }
  if (entry.weight->constraint) entry.weight->constraint(value);
}

void OptimizerState::adopt_averages() {
  if (!settings.use_ema) return;
  for (WeightSlots* entry : entries_) {
    if (entry->steps > 0 && entry->weight->trainable) entry->variable.assign(entry->average);
  }
}

}  // namespace detail

using namespace detail;

void Optimizer::apply(const Gradients& gradients) const {
  std::vector<WeightGradient> list;
  for (const auto& [weight, values] : gradients)
    list.push_back({&state_->slots_for(weight), values.data()});
  state_->apply(list, Threads::serial(), engine_options().tuned);
}

std::int64_t Optimizer::iterations() const { return state_->iterations(); }

double Optimizer::learning_rate() const { return state_->settings.learning_rate(iterations()); }

void Optimizer::set_learning_rate(double rate) const {
  require(!state_->settings.learning_rate.is_schedule(),
          "the learning rate is a schedule, so it cannot be set");
  require(rate >= 0 && std::isfinite(rate), "the learning rate cannot be {}", rate);
  state_->settings.learning_rate = rate;
}

}  // namespace switchyard
