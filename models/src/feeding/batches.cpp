#include "feeding/batches.hpp"

#include <cmath>
#include <numeric>

#include "core/access.hpp"
#include "core/memory.hpp"
#include "core/random.hpp"
#include "feeding/feed.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

// `given` at the rank of `wanted`, if they differ by a last axis of 1, as Keras allows.
Dims at_rank_of(const Dims& given, const Dims& wanted) {
  if (given.rank() == wanted.rank() + 1 && given.back() == 1) return given.slice(0, wanted.rank());
  if (given.rank() + 1 == wanted.rank() && wanted.back() == 1) return given.followed_by({1});
  return given;
}

Dims without_bytes(const Dims& texts) { return texts.slice(0, texts.rank() - 1); }

// The shape of one of the blocks that `given` holds for an input of fixed first dimension.
std::optional<Dims> block_shape(const Dims& given, const Dims& wanted) {
  if (given.rank() == wanted.rank() + 1 && given[0] > 0 && compatible(given.without(0), wanted))
    return given.without(0);
  Dims block = at_rank_of(given, wanted);
  if (wanted.rank() == 0 || block.rank() != wanted.rank())
    return compatible(block, wanted) ? std::optional(block) : std::nullopt;
  if (wanted[0] > 0 && block[0] > 0 && block[0] % wanted[0] == 0) block[0] = wanted[0];
  return compatible(block, wanted) ? std::optional(block) : std::nullopt;
}

void check_values(const Array& values, DType dtype, std::string_view kind, std::string_view name) {
  require(!values.holds_texts() || dtype == uint8, "{} \"{}\" needs numbers, but got texts", kind,
          name);
  if (values.dtype() == dtype || is_real(dtype)) return;
  in_context(fmt::format("{} \"{}\"", kind, name),
             [&] { check_exact(values.data(), values.dtype(), dtype, values.size()); });
}

}  // namespace

Batches::Batches(const ModelGraph& graph, const Feed& x, std::optional<Index> batch_size) {
  require(batch_size.value_or(1) > 0, "batch_size must be positive, got {}",
          batch_size.value_or(1));
  const std::vector<const Array*> arrays = match_feed(x, graph.input_names, "input");
  columns_.reserve(arrays.size() + 2);
  const Windows* windows = parts_of(x).get();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    add_input(*arrays[i], windows != nullptr ? windows->shapes[i] : Dims(arrays[i]->shape()),
              graph.function.parameters[i], graph.input_names[i]);
    Column& column = columns_.back();
    column.windows = windows;
    if (column.cut == Cut::by_blocks && blocks_in(column) == 1) column.cut = Cut::never;
  }
  input_count_ = columns_.size();
  if (has_free_input_)
    batch_size_ =
        std::clamp<Index>(batch_size.value_or(total_rows_), 1, std::max<Index>(total_rows_, 1));
  end_ = total_rows_;
  count_blocks();
  require(batch_size || count() == 1, "the inputs hold {} batches, but this call takes one",
          count());
}

void Batches::add_input(const Array& values, Dims given, const Tensor& input,
                        std::string_view name) {
  const Type& type = type_of(input);
  if (is_text_placeholder(input)) {
    require(values.dtype() == uint8 && given.rank() > 0, "input \"{}\" needs texts, but got {}",
            name, values.dtype());
    given = at_rank_of(without_bytes(given), without_bytes(type.shape)).followed_by({given.back()});
  }
  check_values(values, type.dtype, "input", name);
  if (type.shape.rank() == 0 || type.shape[0] >= 0) {
    const std::optional<Dims> block = block_shape(given, type.shape);
    require(block.has_value(),
            "input \"{}\" needs shape {}, or a whole number of such blocks, but got {}", name,
            type.shape, given);
    columns_.push_back({&values, type.dtype, Cut::by_blocks, *block, name});
    if (block->rank() > 0) fixed_rows_ = std::max(fixed_rows_, (*block)[0]);
    return;
  }
  const Dims shape = at_rank_of(given, type.shape);
  require(compatible(shape, type.shape), "input \"{}\" needs shape {}, but got {}", name,
          type.shape, given);
  if (has_free_input_ && shape[0] != total_rows_) {
    fail("input \"{}\" has {} rows, but input \"{}\" has {}", name, shape[0],
         std::ranges::find(columns_, Cut::by_rows, &Column::cut)->name, total_rows_);
  }
  has_free_input_ = true;
  total_rows_ = shape[0];
  columns_.push_back({&values, type.dtype, Cut::by_rows, shape, name});
}

Index Batches::blocks_in(const Column& column) {
  if (column.shape.size() == 0) return 1;
  return column.windows != nullptr ? std::ssize(column.windows->starts) / column.shape[0]
                                   : column.values->size() / column.shape.size();
}

void Batches::count_blocks() {
  for (const Column& column : columns_) {
    if (column.cut != Cut::by_blocks) continue;
    const Index blocks = blocks_in(column);
    if (!has_free_input_ && !has_blocks_) end_ = total_rows_ = blocks;
    has_blocks_ = true;
    require(blocks == count(),
            "input \"{}\" holds {} blocks of shape {}, but needs one, or one for each of the {} "
            "batches",
            column.name, blocks, column.shape, count());
  }
}

void Batches::add_column(const Array& values, DType dtype, std::string_view kind,
                         std::string_view name) {
  Dims shape(values.shape());
  check_values(values, dtype, kind, name);
  if (has_free_input_) {
    require(shape.rank() > 0 && shape[0] == total_rows_,
            "the inputs have {} rows, but {} \"{}\" has shape {}", total_rows_, kind, name, shape);
    return columns_.push_back({&values, dtype, Cut::by_rows, shape, name});
  }
  if (total_rows_ > 1) {
    require(shape.rank() > 0 && shape[0] % total_rows_ == 0,
            "the inputs make {} batches, but {} \"{}\" has shape {}", total_rows_, kind, name,
            shape);
    shape[0] /= total_rows_;
  }
  columns_.push_back({&values, dtype, total_rows_ > 1 ? Cut::by_blocks : Cut::never, shape, name});
}

Batches Batches::split_off(double share) {
  require(share > 0 && share < 1, "validation_split must be between 0 and 1, got {}", share);
  auto kept = static_cast<Index>(std::floor(static_cast<double>(rows()) * (1 - share)));
  if (has_blocks_) kept -= kept % batch_size_;
  require(kept > 0 && kept < rows(),
          "a validation_split of {} leaves no rows on one side; there are {}", share, rows());
  Batches tail = *this;
  tail.begin_ = end_ = begin_ + kept;
  return tail;
}

void Batches::shuffle(std::uint64_t key) {
  order_.resize(has_blocks_ || !has_free_input_ ? count() : rows());
  std::iota(order_.begin(), order_.end(), has_blocks_ || !has_free_input_ ? 0 : begin_);
  for (std::size_t i = order_.size(); i > 1; --i) std::swap(order_[i - 1], order_[mix(key, i) % i]);
}

BatchRows Batches::rows_of(Index batch, Index part, Index parts) const {
  const bool moves_batches = has_blocks_ || !has_free_input_;
  if (moves_batches && !order_.empty()) batch = order_[batch];
  const Index first = begin_ + batch * batch_size_;
  const Index size = std::min(batch_size_, end_ - first);
  BatchRows rows{
      .count = has_free_input_ ? size * (part + 1) / parts - size * part / parts : fixed_rows_,
      .first = first + size * part / parts,
      .block = first / batch_size_};
  if (!moves_batches && !order_.empty()) rows.numbers = order_.data() + (rows.first - begin_);
  return rows;
}

LoadedBatch Batches::load(const BatchRows& rows, Threads& threads) {
  loaded_.clear();
  loaded_.reserve(columns_.size());
  for (Column& column : columns_) {
    loaded_.push_back(column.cut == Cut::by_rows
                          ? load_rows(column, rows, threads)
                          : load_block(column, column.cut == Cut::never ? 0 : rows.block));
  }
  return {rows, loaded_};
}

LoadedBatch::Input Batches::load_block(Column& column, Index block) {
  const Array& values = *column.values;
  const Index elements = column.shape.size();
  if (column.windows != nullptr) {
    const Index rows = column.shape[0], row_size = elements / rows;
    if (!column.buffer) column.buffer = allocate(elements * bytes_of(column.dtype));
    for (Index i = 0; i < rows; ++i) {
      convert(window_data(values, *column.windows, block * rows + i), values.dtype(),
              as_bytes(column.buffer.get()) + i * row_size * bytes_of(column.dtype), column.dtype,
              row_size);
    }
    return {column.buffer.get(), column.shape};
  }
  const void* data = as_bytes(values.data()) + block * elements * bytes_of(values.dtype());
  if (values.dtype() == column.dtype) return {data, column.shape};
  if (!column.buffer) column.buffer = allocate(elements * bytes_of(column.dtype));
  convert(data, values.dtype(), column.buffer.get(), column.dtype, elements);
  return {column.buffer.get(), column.shape};
}

LoadedBatch::Input Batches::load_rows(Column& column, const BatchRows& rows,
                                      Threads& threads) const {
  const Array& values = *column.values;
  Dims shape = column.shape;
  shape[0] = rows.count;
  const Index row_size = shape.product(1, shape.rank());
  const auto row = [&](Index number) {
    if (column.windows != nullptr) return window_data(values, *column.windows, number);
    return as_bytes(values.data()) + number * row_size * bytes_of(values.dtype());
  };
  if (rows.numbers == nullptr && column.windows == nullptr && values.dtype() == column.dtype)
    return {row(rows.first), shape};

  const Index row_bytes = row_size * bytes_of(column.dtype);
  if (!column.buffer) column.buffer = allocate(batch_size_ * row_bytes);
  // Shuffled rows come from main memory, so each thread waits for its own.
  threads.for_ranges(rows.count, 32 * row_size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      convert(row(rows.numbers != nullptr ? rows.numbers[i] : rows.first + i), values.dtype(),
              as_bytes(column.buffer.get()) + i * row_bytes, column.dtype, row_size);
    }
  });
  return {column.buffer.get(), shape};
}

}  // namespace switchyard::detail
