#pragma once
// Makes one result out of those of several batches.

#include "graph/node.hpp"

namespace switchyard::detail {

// The types that the outputs would have if the largest fixed first dimension were the batch axis.
// That, and not a size that happens to match, says which of them have rows.
std::vector<Dims> shapes_with_free_rows(const Function& graph);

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

}  // namespace switchyard::detail
