#include <numeric>
#include <switchyard/optimizers.hpp>

#include "graph/leaves.hpp"
#include "optimizers/row_sums.hpp"

namespace switchyard {

using namespace detail;

namespace {

template <class Entries>
auto entry_of(Entries& entries, const Variable& weight) {
  return std::ranges::find_if(entries, [&](const auto& entry) { return entry.first.is(weight); });
}

void put(std::vector<std::pair<Variable, Array>>& entries, const Variable& weight, Array values) {
  const auto found = entry_of(entries, weight);
  (found != entries.end() ? *found : entries.emplace_back(weight, Array())).second =
      std::move(values);
}

}  // namespace

bool Gradients::contains(const Variable& weight) const {
  return entry_of(entries_, weight) != entries_.end();
}

const Array& Gradients::at(const Variable& weight) const {
  const auto found = entry_of(entries_, weight);
  require(found != entries_.end(), "weight \"{}\" has no gradient", weight.name());
  return found->second;
}

void Gradients::set(const Variable& weight, const Array& gradient) {
  require(is_real(weight.dtype()), "weight \"{}\" is {}, and has no gradients", weight.name(),
          weight.dtype());
  const auto ids = entry_of(row_ids_, weight);
  const bool keeps_rows = ids != row_ids_.end() && gradient.shape() == at(weight).shape();
  require(keeps_rows || Dims(gradient.shape()) == dims_of(weight),
          "weight \"{}\" has shape {}, but this gradient has {}{}", weight.name(), dims_of(weight),
          gradient.shape(), weight_of(weight).is_sparse ? "; see set_rows" : "");
  put(entries_, weight, gradient.astype(weight.dtype()));
  if (ids != row_ids_.end() && !keeps_rows) row_ids_.erase(ids);
}

std::optional<Array> Gradients::row_ids(const Variable& weight) const {
  const auto found = entry_of(row_ids_, weight);
  // A copy, since `apply` trusts them.
  return found != row_ids_.end() ? std::optional(found->second.copy()) : std::nullopt;
}

void Gradients::set_rows(const Variable& table, const Array& ids, const Array& rows) {
  require(weight_of(table).is_sparse, "weight \"{}\" is not a sparse table", table.name());
  const Dims& shape = dims_of(table);
  require(is_integer(ids.dtype()) && ids.shape().rank() == 1,
          "the ids for \"{}\" must be a vector of integers, got {} of shape {}", table.name(),
          ids.dtype(), ids.shape());
  require(Dims(rows.shape()) == Dims{ids.size(), shape[1]},
          "{} ids of \"{}\" need rows of shape {}, got {}", ids.size(), table.name(),
          Dims{ids.size(), shape[1]}, rows.shape());
  const Array wide_ids = ids.astype(int64);
  const std::span<const Index> given = wide_ids.values<Index>();
  for (const Index id : given)
    require(id >= 0 && id < shape[0], "\"{}\": id {} is outside [0, {})", table.name(), id,
            shape[0]);

  std::vector<std::size_t> order(given.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return given[i]; });
  const Array values = rows.astype(table.dtype());
  RowSums sums;
  sums.begin(weight_of(table).value, ids.size());
  for (const std::size_t i : order)
    sums.add(given.subspan(i, 1), as_bytes(values.data()) + i * shape[1] * size_of(table.dtype()));
  const std::size_t count = sums.ids().size();
  put(entries_, table, Array::borrow(sums.values(), {count, shape[1]}, table.dtype()).copy());
  put(row_ids_, table, Array::borrow(sums.ids().data(), {count}).copy());
}

}  // namespace switchyard
