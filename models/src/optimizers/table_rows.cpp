#include "optimizers/table_rows.hpp"

#include "core/memory.hpp"

namespace switchyard::detail {
namespace {

// A rule's factors can cost more than a short row's update, and most rows share a few step counts.
class KnownFactors {
 public:
  KnownFactors(const UpdateRule& rule, double learning_rate)
      : rule_(rule), learning_rate_(learning_rate) {}

  const StepFactors& at(Index step) {
    auto& [known_step, factors] = known_[static_cast<std::size_t>(step) % known_.size()];
    if (std::exchange(known_step, step) != step) factors = rule_.factors_at(learning_rate_, step);
    return factors;
  }

 private:
  const UpdateRule& rule_;
  double learning_rate_;
  std::array<std::pair<Index, StepFactors>, 64> known_{};
};

// The hardware follows a long row by itself once it has begun.
void prefetch_row(const void* table, Index id, Index row_bytes) {
  if (table == nullptr) return;
  for (Index offset = 0; offset < std::min(row_bytes, 4 * cache_line); offset += cache_line)
    __builtin_prefetch(as_bytes(table) + id * row_bytes + offset, 1);
}

}  // namespace

void note_accumulated_rows(const WeightGradient& gradient) {
  RowSlots& rows = *gradient.slots->rows;
  const std::span<bool> flags = rows.has_accumulated.mutable_values<bool>();
  for (Index i = 0, count = gradient.row_count(); i < count; ++i) {
    const Index id = gradient.id_of(i);
    if (!std::exchange(flags[id], true)) rows.accumulated_ids.push_back(id);
  }
}

void list_accumulated_rows(RowSlots& rows) {
  rows.accumulated_ids.clear();
  for (Index id = 0; id < rows.has_accumulated.size(); ++id) {
    if (rows.has_accumulated.values<bool>()[id]) rows.accumulated_ids.push_back(id);
  }
}

WeightGradient take_accumulated_rows(WeightSlots& table) {
  RowSlots& rows = *table.rows;
  // A norm must sum them in the same order after resuming.
  std::ranges::sort(rows.accumulated_ids);
  rows.taken.begin(table.accumulated, std::ssize(rows.accumulated_ids));
  const Index bytes = table.width() * bytes_of(table.accumulated.dtype());
  for (const Index& id : rows.accumulated_ids) {
    std::byte* sum = as_bytes(table.accumulated.mutable_data()) + id * bytes;
    rows.taken.add({&id, 1}, sum);
    zero_bytes(sum, bytes);
    rows.has_accumulated.mutable_values<bool>()[id] = false;
  }
  rows.accumulated_ids.clear();
  table.has_accumulated = false;
  return WeightGradient::of_rows(table, rows.taken);
}

void update_rows(const WeightGradient& gradient, Update update, Index begin, Index end,
                 const UpdateRule& rule, bool in_vectors) {
  // Each row is a miss in the caches, and the arithmetic of one is too long to overlap the next's.
  constexpr Index rows_ahead = 8;
  const Index width = gradient.slots->width();
  const Index bytes = width * bytes_of(update.dtype);
  Index* steps = gradient.slots->rows->steps.mutable_values<Index>().data();
  KnownFactors factors(rule, update.factors.rate);
  const bool has_whole_pass = rule.has_whole_pass();
  update.gradients = nullptr;
  for (Index i = begin; i < end; ++i) {
    const Index later = gradient.id_of(std::min(i + rows_ahead, end - 1));
    prefetch_row(steps, later, sizeof(Index));
    prefetch_row(update.weights, later, bytes);
    for (const void* slot : update.slots) prefetch_row(slot, later, bytes);

    const Index id = gradient.id_of(i);
    Update row = update.part(id * width, (id + 1) * width);
    row.gradients = as_bytes(gradient.values) + i * bytes;
    row.factors = factors.at(++steps[id]);
    in_vectors ? rule.update_vectors(row) : rule.update_scalars(row);
    if (has_whole_pass) rule.update_whole(row, in_vectors);
  }
}

void adopt_row_averages(WeightSlots& table) {
  const Index bytes = table.width() * bytes_of(table.average.dtype());
  std::byte* values = as_bytes(table.weight->value.mutable_data());
  const std::span<const Index> steps = table.rows->steps.values<Index>();
  for (Index id = 0; id < std::ssize(steps); ++id) {
    if (steps[id] > 0)
      copy_bytes(values + id * bytes, as_bytes(table.average.data()) + id * bytes, bytes);
  }
}

}  // namespace switchyard::detail
