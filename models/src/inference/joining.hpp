#pragma once
// Makes one result out of those of several batches.

#include "feeding/batches.hpp"

namespace switchyard::detail {

// Joins one output's results over several batches.
class Joiner {
 public:
  Joiner(const Dims& declared, std::string_view name) : declared_(declared), name_(name) {}

  void add(const Value& result, Index fed_rows, Index batches_left);
  Array finish() const { return joined_->rows(0, rows_); }

 private:
  Dims declared_;
  std::string_view name_;
  std::optional<Array> joined_;
  Index rows_ = 0;
  Index bytes_ = 0;
};

// One for each result of `lowered`, which stands for `graph`; or none, if there is only one batch.
std::vector<Joiner> joiners_for(const ModelGraph& graph, const Batches& batches,
                                const Function& lowered, bool training);

}  // namespace switchyard::detail
