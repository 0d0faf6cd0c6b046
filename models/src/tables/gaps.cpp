#include "tables/gaps.hpp"

#include <cmath>

#include "core/elements.hpp"
#include "data/cells.hpp"

namespace switchyard::detail {

GappyMatrix::GappyMatrix(const TableTask& task, std::vector<Source> sources, DType dtype,
                         std::vector<bool>& has_gap)
    : sources_(std::move(sources)), gaps_(sources_.size()) {
  values = read_values(task.table, sources_, dtype, [&](const Cells& gap, std::size_t position) {
    if (task.missing == Missing::error)
      gap.refuse("marks a missing value", "give --missing mean or --missing skip");
    is_gap_.resize(task.table.rows * sources_.size());
    is_gap_[gap.row() * sources_.size() + position] = true;
    has_gap[gap.row()] = true;
    if (gaps_[position]++ == 0) first_gaps_.emplace(position, gap);
  });
}

double GappyMatrix::commonest_label(Index position) const {
  std::map<double, Index> counts;
  for (Index i = position; i < values.size(); i += std::ssize(sources_)) {
    if (!is_gap_at(i)) ++counts[element_at(values.data(), values.dtype(), i)];
  }
  return std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
}

Names GappyMatrix::means() const {
  const Index rows = values.shape()[0], width = std::ssize(sources_);
  std::vector<long double> sums(width);
  visit_dtype(values.dtype(), [&]<class T>(T) {
    const T* next = values.values<T>().data();
    for (Index row = 0; row < rows; ++row) {
      for (long double& sum : sums) sum += static_cast<long double>(*next++);
    }
  });
  Names means(width);
  for (Index i = 0; i < width; ++i) {
    if (gaps_[i] == rows) continue;
    const auto mean = static_cast<double>(sums[i] / static_cast<long double>(rows - gaps_[i]));
    means[i] = fmt::format("{}", is_real(values.dtype())      ? mean
                                 : sources_[i].labels.empty() ? std::round(mean)
                                                              : commonest_label(i));
  }
  return means;
}

void GappyMatrix::fill_gaps(TableTask& task, const Names& means) {
  for (const auto& [position, first] : first_gaps_) {
    const std::optional<CellNumber> mean =
        position < means.size() ? parse_number(means[position]) : std::nullopt;
    if (!mean) {
      first.refuse("marks a missing value",
                   "training found no mean for this column, so give --missing skip or --drop");
    }
    for (auto i = static_cast<Index>(position); i < values.size(); i += std::ssize(sources_)) {
      if (!is_gap_at(i)) continue;
      convert(&mean->value, float64, as_bytes(values.mutable_data()) + i * bytes_of(values.dtype()),
              values.dtype(), 1);
    }
    task.notes.push_back(
        fmt::format("Filled {} gap(s) in column \"{}\" with {:.6g}", gaps_[position],
                    task.table.layout.names[sources_[position].place], mean->value));
  }
}

}  // namespace switchyard::detail
