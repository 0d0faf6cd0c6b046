#pragma once
// Reads columns that may have gaps, and fills those.

#include "data/column_values.hpp"
#include "tables/task.hpp"

namespace switchyard::detail {

class GappyMatrix {
 public:
  // Throws on a gap unless the task allows them, and otherwise marks its row in `has_gap`.
  GappyMatrix(const TableTask& task, std::vector<Source> sources, DType dtype,
              std::vector<bool>& has_gap);

  // For each column, as text: the mean of its values, or nothing if it has none. For an integer
  // dtype it is rounded, and of labels it is the commonest.
  Names means() const;
  // Tells how many there were. Throws if a column has a gap but no mean.
  void fill_gaps(TableTask& task, const Names& means);

  Array values;  // Of shape (rows, sources), with 0 in each gap.

 private:
  bool is_gap_at(Index element) const { return !is_gap_.empty() && is_gap_[element]; }
  double commonest_label(Index position) const;

  std::vector<Source> sources_;
  std::vector<bool> is_gap_;  // For each value. Empty if there are none.
  std::vector<Index> gaps_;   // For each column.
  std::map<std::size_t, Cells> first_gaps_;
};

}  // namespace switchyard::detail
