// One step of an optimizer.
#include "optimizers/optimizer.hpp"

#include <cmath>

#include "core/weight_memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/denormals.hpp"
#include "optimizers/table_rows.hpp"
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

Index byte_count(const Array& array) { return array.size() * bytes_of(array.dtype()); }

}  // namespace

WeightSlots& OptimizerState::slots_for(const Variable& variable) {
  Weight& weight = weight_of(variable);
  const auto [place, is_new] =
      slots_.try_emplace(&weight, WeightSlots{variable, &weight, entries_.size(),
                                              std::vector<Array>(settings.rule->slots().count)});
  if (is_new) entries_.push_back(&place->second);
  return place->second;
}

void OptimizerState::mark_accumulated(WeightSlots& entry) {
  entry.has_accumulated = true;
  accumulated_.push_back(entry.position);
}

void OptimizerState::note_restored(WeightSlots& entry) {
  if (entry.has_accumulated) mark_accumulated(entry);
  if (entry.rows) list_accumulated_rows(*entry.rows);
}

void OptimizerState::allocate_slots(WeightSlots& entry) const {
  if (entry.is_allocated) return;
  const Array& value = entry.weight->value;
  const Slots slots = settings.rule->slots();
  for (int i = 0; i < slots.count; ++i) {
    Array& slot = entry.slots[i] = weight_zeros(value.shape(), value.dtype());
    if (i > 0 || slots.initial_value == 0) continue;
    visit_real(value.dtype(), [&]<class T>(T) {
      std::ranges::fill(slot.mutable_values<T>(), static_cast<T>(slots.initial_value));
    });
  }
  if (settings.use_ema) entry.average = weight_copy(value);
  if (settings.gradient_accumulation_steps)
    entry.accumulated = weight_zeros(value.shape(), value.dtype());
  if (entry.weight->is_sparse) {
    entry.rows = std::make_shared<RowSlots>();
    entry.rows->steps = weight_zeros({value.shape()[0]}, int64);
    if (settings.gradient_accumulation_steps)
      entry.rows->has_accumulated = weight_zeros({value.shape()[0]}, boolean);
  }
  entry.is_allocated = true;
}

bool OptimizerState::accumulate(std::span<const WeightGradient> gradients) {
  for (const WeightGradient& gradient : gradients) {
    WeightSlots& entry = *gradient.slots;
    const DType dtype = entry.accumulated.dtype();
    gradient.for_each_run([&](Index in_weight, Index in_values, Index count) {
      std::byte* sum = as_bytes(entry.accumulated.mutable_data()) + in_weight * bytes_of(dtype);
      add_arrays(dtype, sum, as_bytes(gradient.values) + in_values * bytes_of(dtype), sum, count);
    });
    if (entry.weight->is_sparse) note_accumulated_rows(gradient);
    if (!entry.has_accumulated) mark_accumulated(entry);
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
  const double rate = learning_rate();
  const Index accumulation = settings.gradient_accumulation_steps.value_or(1);
  std::string fault = fault_in_gradients(gradients, limit_at(rate), accumulation, threads);
  if (!fault.empty()) return fault;

  for (const WeightGradient& gradient : gradients) allocate_slots(*gradient.slots);
  jobs_.clear();
  jobs_.reserve(entries_.size());
  accumulated_.reserve(entries_.size());
  if (!settings.gradient_accumulation_steps) {
    for (const WeightGradient& gradient : gradients) add_job(gradient, rate);
  } else if (accumulate(gradients)) {
    add_accumulated_jobs(rate);
  } else if (!settings.waits_for_updates) {
    for (const WeightGradient& gradient : gradients) finish_call(gradient, false);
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
  if (settings.rule->has_whole_pass())
    update_whole_weights(tuned, lanes == 1 ? Threads::serial() : threads);
  for (const Job& job : jobs_) finish_call(job.gradient, true);
  ++calls;
  return {};
}

void OptimizerState::add_accumulated_jobs(double rate) {
  // A global norm must not depend on the order in which they came.
  std::ranges::sort(accumulated_);
  accumulated_.erase(std::unique(accumulated_.begin(), accumulated_.end()), accumulated_.end());
  for (const std::size_t position : accumulated_) {
    WeightSlots& entry = *entries_[position];
    if (!entry.has_accumulated) continue;
    const WeightGradient sum = entry.weight->is_sparse
                                   ? take_accumulated_rows(entry)
                                   : WeightGradient{&entry, entry.accumulated.data()};
    if (sum.values != nullptr) add_job(sum, rate);
  }
  accumulated_.clear();
}

void OptimizerState::add_job(const WeightGradient& gradient, double rate) {
  WeightSlots& entry = *gradient.slots;
  Array& value = entry.weight->value;
  ++entry.steps;
  const Job* last = jobs_.empty() ? nullptr : &jobs_.back();
  const bool has_same_factors = last != nullptr && last->gradient.slots->steps == entry.steps &&
                                !last->gradient.slots->weight->is_sparse;
  Update update{
      .dtype = value.dtype(),
      .count = gradient.count(),
      .weights = value.mutable_data(),
      .gradients = gradient.factor_rows > 0 ? nullptr : gradient.values,
      .factors =
          has_same_factors ? last->update.factors : settings.rule->factors_at(rate, entry.steps),
      .gradient_scale = 1 / static_cast<double>(settings.gradient_accumulation_steps.value_or(1)),
      .clip_value = settings.clipvalue.value_or(0),
      .decay = rate * settings.weight_decay.value_or(0)};
  if (entry.weight->is_sparse) update.factors = {rate};  // Each row has its own step count.
  for (std::size_t i = 0; i < entry.slots.size(); ++i)
    update.slots.at(i) = entry.slots[i].mutable_data();
  jobs_.push_back({gradient, update, last != nullptr ? last->end() : 0});
}

void OptimizerState::update_range(Index begin, Index end, bool tuned, Threads& lane) const {
  const UpdateRule& rule = *settings.rule;
  for (const Job& job : jobs_) {
    if (job.first >= end) break;
    const Index from = std::max<Index>(begin - job.first, 0);
    const Index to = std::min(end - job.first, job.update.count);
    if (from >= to) continue;
    const bool in_vectors = tuned && job.update.dtype == float32;
    if (const WeightSlots& entry = *job.gradient.slots; entry.weight->is_sparse) {
      update_rows(job.gradient, job.update, ceil_div(from, entry.width()),
                  ceil_div(to, entry.width()), rule, in_vectors);
    } else if (job.gradient.factor_rows > 0) {
      for_gradient_tiles(job.gradient.factors(), from, to, lane,
                         [&](const float* tile, Index tile_begin, Index tile_end) {
                           Update part = job.update.part(tile_begin, tile_end);
                           part.gradients = tile;
                           rule.update_vectors(part);
                         });
    } else if (in_vectors) {
      rule.update_vectors(job.update.part(from, to));
    } else {
      rule.update_scalars(job.update.part(from, to));
    }
  }
}

void OptimizerState::update_whole_weights(bool tuned, Threads& threads) const {
  threads.for_each(std::ssize(jobs_), [&](Index i, int /*lane*/) {
    const Job& job = jobs_[i];
    if (!job.gradient.slots->weight->is_sparse)
      settings.rule->update_whole(job.update, tuned && job.update.dtype == float32);
  });
}

void OptimizerState::finish_call(const WeightGradient& gradient, bool was_updated) const {
  WeightSlots& entry = *gradient.slots;
  Weight& weight = *entry.weight;
  const Index new_steps = was_updated ? 1 : 0;
  if (was_updated && std::exchange(entry.has_accumulated, false))
    zero_bytes(entry.accumulated.mutable_data(), byte_count(weight.value));
  if (!settings.use_ema && !weight.constraint) return;
  if (!weight.is_sparse)
    return average_and_constrain(weight, weight.value, entry.average, entry.steps - new_steps);
  for (Index i = 0, count = gradient.row_count(); i < count; ++i) {
    const Index id = gradient.id_of(i);
    Array row = weight.value.rows(id, id + 1);
    Array average = settings.use_ema ? entry.average.rows(id, id + 1) : Array();
    average_and_constrain(weight, row, average, entry.rows->steps.values<Index>()[id] - new_steps);
  }
}

void OptimizerState::average_and_constrain(const Weight& weight, Array& value, Array& average,
                                           Index earlier_steps) const {
  if (settings.use_ema) {
    visit_real(value.dtype(), [&]<class T>(T) {
      const auto kept = static_cast<T>(earlier_steps > 0 ? settings.ema_momentum : 0);
      const T* now = value.values<T>().data();
      for (T& mean : average.mutable_values<T>()) mean = kept * mean + (1 - kept) * *now++;
    });
    const Index period = settings.ema_overwrite_frequency.value_or(0);
    if (period > 0 && (iterations() + 1) % period == 0)
      copy_bytes(value.mutable_data(), average.data(), byte_count(value));
  }
  if (weight.constraint) weight.constraint(value);
}

void OptimizerState::adopt_averages() {
  if (!settings.use_ema) return;
  for (WeightSlots* entry : entries_) {
    if (entry->steps == 0 || !entry->weight->trainable) continue;
    if (entry->weight->is_sparse) {
      adopt_row_averages(*entry);
    } else {
      entry->variable.assign(entry->average);
    }
  }
}

}  // namespace detail

using namespace detail;

void Optimizer::apply(const Gradients& gradients) const {
  std::vector<WeightGradient> list;
  for (const auto& [weight, values] : gradients) {
    WeightGradient gradient{&state_->slots_for(weight), values.data()};
    if (weight_of(weight).is_sparse) {
      if (values.size() == 0) continue;
      for (const auto& [table, ids] : gradients.row_ids_) {
        if (table.is(weight)) gradient.ids = ids.values<Index>();
      }
    }
    list.push_back(gradient);
  }
  const std::string fault = state_->try_apply(list, Threads::serial());
  require(fault.empty(), "{}, so the step was not applied", fault);
}

std::int64_t Optimizer::iterations() const { return state_->iterations(); }

double Optimizer::learning_rate() const { return state_->learning_rate(); }

void Optimizer::set_learning_rate(double rate) const {
  require(!state_->settings.learning_rate.is_schedule(),
          "the learning rate is a schedule, so it cannot be set");
  require(rate >= 0 && std::isfinite(rate), "the learning rate cannot be {}", rate);
  state_->settings.learning_rate = rate;
}

}  // namespace switchyard
