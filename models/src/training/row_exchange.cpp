#include "training/row_exchange.hpp"

namespace switchyard::detail {
namespace {

Index bytes_of_rows(const WeightSlots& table, Index rows) {
  return rows * table.width() * bytes_of(table.weight->value.dtype());
}

Index words_of_part(const WeightSlots& table, Index rows) {
  return 1 + rows + ceil_div(bytes_of_rows(table, rows), sizeof(Index));
}

}  // namespace

void RowExchange::pack(std::span<WeightGradient* const> tables) {
  own_.clear();
  for (const WeightGradient* table : tables) {
    const Index rows = std::ssize(table->ids);
    const std::size_t start = own_.size();
    own_.resize(start + words_of_part(*table->slots, rows));
    own_[start] = rows;
    Index* values = std::ranges::copy(table->ids, own_.data() + start + 1).out;
    copy_bytes(values, table->values, bytes_of_rows(*table->slots, rows));
  }
}

void RowExchange::sum(Cluster& cluster, std::span<WeightGradient* const> tables) {
  if (tables.empty()) return;
  pack(tables);
  sizes_.assign(cluster.size(), 0);
  sizes_[cluster.rank()] = static_cast<double>(own_.size());
  cluster.sum(sizes_.data(), float64, std::ssize(sizes_));
  counts_.clear();
  Index total = 0;
  for (const double size : sizes_) total += counts_.emplace_back(static_cast<Index>(size));
  all_.resize(total);
  cluster.gather(own_.data(), counts_, all_.data());

  cursors_.clear();
  const Index* start = all_.data();
  for (const Index count : counts_) cursors_.push_back(std::exchange(start, start + count));
  if (sums_.size() < tables.size()) sums_.resize(tables.size());
  for (std::size_t i = 0; i < tables.size(); ++i) {
    WeightSlots& table = *tables[i]->slots;
    Index rows = 0;
    for (const Index* part : cursors_) rows += *part;
    sums_[i].begin(table.weight->value, rows);
    for (const Index*& part : cursors_) {
      const std::span ids(part + 1, static_cast<std::size_t>(*part));
      sums_[i].add(ids, ids.data() + ids.size());
      part += words_of_part(table, *part);
    }
    *tables[i] = WeightGradient::of_rows(table, sums_[i]);
  }
}

}  // namespace switchyard::detail
