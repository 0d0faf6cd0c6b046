// One step of an optimizer.
#include "optimizers/optimizer.hpp"

#include <cmath>

#include "core/weight_memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/denormals.hpp"
#include "runtime/engine_options.hpp"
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

WeightSlots& OptimizerState::slots_for(const Variable& variable) {
  Weight& weight = weight_of(variable);
  const auto [place, is_new] = slots_.try_emplace(&weight, WeightSlots{variable, &weight});
  if (is_new) entries_.push_back(&place->second);
  return place->second;
}

void OptimizerState::allocate_slots(WeightSlots& entry) const {
  if (entry.is_allocated) return;
  const Array& value = entry.weight->value;
  const Slots slots = settings.rule->slots();
  for (int i = 0; i < slots.count; ++i) {
    Array& slot = entry.slots.at(i) = weight_zeros(value.shape(), value.dtype());
    if (slots.initial_value == 0) continue;
    visit_real(value.dtype(), [&]<class T>(T) {
      std::ranges::fill(slot.mutable_values<T>(), static_cast<T>(slots.initial_value));
    });
  }
  if (settings.use_ema) entry.average = weight_copy(value);
  if (settings.gradient_accumulation_steps)
    entry.accumulated = weight_zeros(value.shape(), value.dtype());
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
    return sum_of_squares(job.update.gradients, job.update.dtype, job.update.count) *
           std::pow(job.update.gradient_scale, 2);
  };
  const auto factor = [](double limit, double sum) {
    return limit / std::max(std::sqrt(sum), limit);
  };
  double total = 0;
  for (Job& job : jobs_) {
    if (settings.clipnorm) job.update.gradient_scale *= factor(*settings.clipnorm, squares(job));
    if (settings.global_clipnorm) total += squares(job);
  }
  for (Job& job : jobs_) {
    if (settings.global_clipnorm)
      job.update.gradient_scale *= factor(*settings.global_clipnorm, total);
  }
}

GradientLimit OptimizerState::limit_at(double rate) const {
  if (settings.clipnorm || settings.global_clipnorm || settings.clipvalue) return {};
  return {.factor = rate, .is_squared = settings.rule->squares_gradients()};
}

std::string OptimizerState::try_apply(std::span<const WeightGradient> gradients, Threads& threads) {
  const StepTimer timer(nullptr, "optimizer");
  const FlushDenormals flush;
  const double rate = settings.learning_rate(iterations());
  const Index accumulation = settings.gradient_accumulation_steps.value_or(1);
  std::string fault = fault_in_gradients(gradients, limit_at(rate), accumulation, threads);
  if (!fault.empty()) return fault;

  for (const WeightGradient& gradient : gradients) allocate_slots(*gradient.slots);
  jobs_.clear();
  jobs_.reserve(entries_.size());
  if (!settings.gradient_accumulation_steps) {
    for (const WeightGradient& gradient : gradients) add_job(gradient, rate);
  } else if (accumulate(gradients)) {
    for (WeightSlots* entry : entries_) {
      if (entry->has_accumulated) add_job({entry, entry->accumulated.data()}, rate);
    }
  }
  clip_by_norm();

  // Several parts for each thread, since those in factors cost more.
  const Index elements = jobs_.empty() ? 0 : jobs_.back().end();
  const Index lanes = threads.count_for(64 * elements);
  const Index parts = lanes == 1 ? 1 : 8 * lanes;
  const Index part_size = round_up(ceil_div(elements, parts), cache_line);
  const bool tuned = engine_options().tuned;
  threads.for_each(parts, [&](Index part, int lane) {
    update_range(part * part_size, (part + 1) * part_size, tuned, threads.lane(lane));
  });
  for (const Job& job : jobs_) finish_update(*job.gradient.slots);
  ++calls;
  return {};
}

void OptimizerState::add_job(const WeightGradient& gradient, double rate) {
  WeightSlots& entry = *gradient.slots;
  Array& value = entry.weight->value;
  ++entry.steps;
  const Job* last = jobs_.empty() ? nullptr : &jobs_.back();
  const bool has_same_rate = last != nullptr && last->gradient.slots->steps == entry.steps;
  Update update{
      .dtype = value.dtype(),
      .count = value.size(),
      .weights = value.mutable_data(),
      .gradients = gradient.factor_rows > 0 ? nullptr : gradient.values,
      .rate = has_same_rate ? last->update.rate : settings.rule->rate_at(rate, entry.steps),
      .gradient_scale = 1 / static_cast<double>(settings.gradient_accumulation_steps.value_or(1)),
      .clip_value = settings.clipvalue.value_or(0),
      .decay = rate * settings.weight_decay.value_or(0)};
  for (int i = 0; i < most_slots; ++i)
    update.slots[i] = entry.slots[i].size() > 0 ? entry.slots[i].mutable_data() : nullptr;
  jobs_.push_back({gradient, update, last != nullptr ? last->end() : 0});
}

void OptimizerState::update_range(Index begin, Index end, bool tuned, Threads& lane) const {
  const UpdateRule& rule = *settings.rule;
  for (const Job& job : jobs_) {
    if (job.first >= end) break;
    const Index from = std::max<Index>(begin - job.first, 0);
    const Index to = std::min(end - job.first, job.update.count);
    if (from >= to) continue;
    if (job.gradient.factor_rows > 0) {
      for_gradient_tiles(job.gradient.factors(), from, to, lane,
                         [&](const float* tile, Index tile_begin, Index tile_end) {
                           Update part = job.update.part(tile_begin, tile_end);
                           part.gradients = tile;
                           rule.update_vectors(part);
                         });
    } else if (tuned && job.update.dtype == float32) {
      rule.update_vectors(job.update.part(from, to));
    } else {
      rule.update_scalars(job.update.part(from, to));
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
  const std::string fault = state_->try_apply(list, Threads::serial());
  require(fault.empty(), "{}, so the step was not applied", fault);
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
