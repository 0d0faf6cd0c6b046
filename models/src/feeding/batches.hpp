#pragma once
// Cuts the caller's arrays into batches, without copying more than one batch.

#include <optional>
#include <switchyard/feed.hpp>

#include "feeding/loaded_batch.hpp"
#include "feeding/windows.hpp"
#include "model/model_graph.hpp"

namespace switchyard::detail {

class Batches {
 public:
  // Without a `batch_size`, the arrays are one batch. They must outlive this.
  Batches(const ModelGraph& graph, const Feed& x, std::optional<Index> batch_size);

  // Adds targets or sample weights, as the next parameter of the plan.
  void add_column(const Array& values, DType dtype, std::string_view kind, std::string_view name);
  // Forgets those, and keeps the inputs and how they are cut and shuffled.
  void remove_added_columns() { columns_.resize(input_count_); }

  bool has_free_input() const { return has_free_input_; }
  Index count() const { return std::max<Index>(1, ceil_div(end_ - begin_, batch_size_)); }
  Index rows() const { return end_ - begin_; }
  // Gives up the last `share` of the rows to the result, in whole batches if it must.
  Batches split_off(double share);
  void shuffle(std::uint64_t key);

  // The rows of a batch, or part `part` of `parts` of them.
  BatchRows rows_of(Index batch, Index part = 0, Index parts = 1) const;
  // Valid until the next load.
  LoadedBatch load(const BatchRows& rows, Threads& threads);

 private:
  enum class Cut : std::uint8_t {
    by_rows,
    by_blocks,  // One block for each batch.
    never,
  };
  struct Column {
    const Array* values;
    DType dtype;
    Cut cut;
    Dims shape;  // Of one block; or of all rows.
    std::string_view name;
    const Windows* windows = nullptr;
    std::shared_ptr<void> buffer{};
  };

  void add_input(const Array& values, Dims given, const Tensor& input, std::string_view name);
  static Index blocks_in(const Column& column);
  void count_blocks();
  static LoadedBatch::Input load_block(Column& column, Index block);
  LoadedBatch::Input load_rows(Column& column, const BatchRows& rows, Threads& threads) const;

  std::vector<Column> columns_;
  std::size_t input_count_ = 0;
  std::vector<LoadedBatch::Input> loaded_;
  bool has_free_input_ = false;
  bool has_blocks_ = false;
  // Without a free input, a "row" here is a whole batch.
  Index total_rows_ = 1, begin_ = 0, end_ = 1, batch_size_ = 1;
  Index fixed_rows_ = 1;      // The rows of such a batch.
  std::vector<Index> order_;  // Of rows, or with blocks of batches. Empty unless shuffled.
};

}  // namespace switchyard::detail
