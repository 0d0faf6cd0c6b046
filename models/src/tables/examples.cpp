#include "tables/examples.hpp"

#include "core/elements.hpp"
#include "data/cells.hpp"
#include "tables/gaps.hpp"
#include "tables/labels.hpp"

namespace switchyard::detail {
namespace {

// Moves those rows to the front, so that no second copy is made. They ascend.
Array with_only_rows(Array values, std::span<const Index> rows, Index shift = 0) {
  const Index row_bytes = values.size() / Index{values.shape()[0]} * bytes_of(values.dtype());
  std::byte* data = as_bytes(values.mutable_data());
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const Index row = rows[i] + shift;
    if (row != i) copy_bytes(data + i * row_bytes, data + row * row_bytes, row_bytes);
  }
  return values.rows(0, std::ssize(rows));
}

Array spread_over_classes(const Array& indices, Index classes, const std::string& column) {
  Array rows = Array::zeros({indices.size(), classes});
  float* row = rows.mutable_values<float>().data();
  for (const int index : indices.values<int>()) {
    require(index >= 0 && index < classes,
            "column \"{}\" has the label {}, but the model has {} classes", column, index, classes);
    row[index] = 1;
    row += classes;
  }
  return rows;
}

class ExampleReader {
 public:
  ExampleReader(TableTask& task, const TableColumns& columns)
      : task_(task),
        table_(task.table),
        columns_(columns),
        has_gap_(table_.rows),
        lacks_target_(table_.rows) {}

  TableExamples read() {
    TableExamples examples;
    for (std::size_t i = 0; i < columns_.inputs.size(); ++i)
      examples.inputs.push_back(read_input(task_.inputs[i], columns_.inputs[i]));
    if (task_.use != TableTask::Use::predicting) examples.targets = read_targets();
    examples.rows = usable_rows();
    shape_inputs(examples);
    for (std::size_t i = 0; i < examples.targets.size(); ++i) {
      Array& values = examples.targets[i];
      values = shaped_target(i, with_only_rows(values, examples.rows, rows_to_target()));
    }
    return examples;
  }

 private:
  Index rows_to_target() const {
    return task_.window > 0 && task_.use != TableTask::Use::predicting ? 1 : 0;
  }

  Array read_input(const TablePort& input, const Names& columns) {
    std::vector<Index> places;
    for (const std::string& column : columns) places.push_back(table_.place_of(column));
    if (input.is_text) return read_texts(table_, places);
    std::vector<Source> sources;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      sources.push_back({places[i], input_labels(task_, input.name, i, columns[i])});
      if (sources.back().labels.empty()) refuse_unnumbered_texts(places[i]);
    }
    GappyMatrix matrix(task_, std::move(sources), input.dtype, has_gap_);
    const std::string key = schema_key::means(input.name);
    if (task_.use == TableTask::Use::training) task_.schema.set(key, matrix.means());
    if (task_.missing == Missing::mean) matrix.fill_gaps(task_, task_.schema[key]);
    return matrix.values;
  }

  // Looks only as far as the first number, so it costs a column of numbers nothing.
  void refuse_unnumbered_texts(Index place) const {
    for (Cells cells(table_, place); cells.advance() && !holds_number(cells.text());) {
      if (is_gap(cells.text())) continue;
      if (!is_mostly_text(table_, place)) return;
      cells.refuse("is not a finite number",
                   fmt::format("number the texts of \"{0}\" with --labels {0}=A,B,... or leave it "
                               "out with --drop",
                               table_.layout.names[place]));
    }
  }

  bool has_one_column_each() const { return columns_.targets.size() == task_.outputs.size(); }
  bool spreads(std::size_t output) const {
    return task_.one_hot && known_row_size(task_.outputs[output]) > 1;
  }

  std::vector<Array> read_targets() {
    const Names& columns = columns_.targets;
    const std::vector<TablePort>& outputs = task_.outputs;
    if (columns.empty()) return {};
    if (!has_one_column_each()) {
      require(outputs.size() == 1, "the model has {} outputs, but --target was given {} time(s)",
              outputs.size(), columns.size());
      std::vector<Source> sources;
      for (const std::string& column : columns) sources.push_back({table_.place_of(column)});
      return {GappyMatrix(task_, std::move(sources), float32, lacks_target_).values};
    }
    std::vector<Array> arrays;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Source source{table_.place_of(columns[i]), target_labels(task_, i, columns[i])};
      const DType dtype = spreads(i) || !source.labels.empty() ? int32 : float32;
      arrays.push_back(GappyMatrix(task_, {source}, dtype, lacks_target_).values);
      if (outputs.size() > 1) {
        task_.notes.push_back(
            fmt::format("Column for output \"{}\": {}", outputs[i].name, columns[i]));
      }
    }
    return arrays;
  }

  // A window never closes over a row that is skipped, since its steps would then be uneven.
  std::vector<Index> usable_rows() {
    const Index length = std::max<Index>(task_.window, 1);
    std::vector<Index> rows;
    rows.reserve(table_.rows);
    Index with_gaps = 0, without_target = 0, first_gap = -1, last_gap = -1;
    for (Index row = 0; row + rows_to_target() < table_.rows; ++row) {
      if (has_gap_[row] && task_.missing == Missing::skip) last_gap = row;
      if (first_gap < 0) first_gap = last_gap;
      if (row + 1 < length) continue;
      if (lacks_target_[row + rows_to_target()]) {
        ++without_target;
      } else if (last_gap > row - length) {
        ++with_gaps;
      } else {
        rows.push_back(row);
      }
    }
    const char* noun = task_.window > 0 ? "window" : "row";
    require(!rows.empty(), "{}: every {} {}", table_.source, noun,
            with_gaps == 0 ? "lacks its target" : "has a gap or lacks its target");
    if (without_target > 0)
      task_.notes.push_back(fmt::format("Left out {} {}(s) with no target", without_target, noun));
    if (with_gaps > 0 && task_.use == TableTask::Use::predicting) {
      task_.warnings.push_back(
          fmt::format("{}: {} {}(s) with a gap get no prediction, the first at line {}; see --keep "
                      "and --missing",
                      table_.source, with_gaps, noun, table_.line_of(first_gap)));
    } else if (with_gaps > 0) {
      task_.notes.push_back(fmt::format("Left out {} {}(s) with a gap", with_gaps, noun));
    }
    return rows;
  }

  void shape_inputs(TableExamples& examples) const {
    if (task_.window > 0) {
      examples.windows = std::make_shared<Windows>(Windows{examples.rows, {}});
      for (Index& start : examples.windows->starts) start -= task_.window - 1;
    }
    for (std::size_t i = 0; i < examples.inputs.size(); ++i) {
      const TablePort& input = task_.inputs[i];
      Array& values = examples.inputs[i];
      Dims shape = Dims{std::ssize(examples.rows)}.followed_by(
          row_shape(input, std::ssize(columns_.inputs[i]), task_.window).value_or(Dims()));
      if (input.is_text) shape.push_back(values.shape()[-1]);
      if (examples.windows) {
        examples.windows->shapes.push_back(shape);
      } else {
        values = with_only_rows(values, examples.rows).reshape(shape.to_shape());
      }
    }
  }

  Array shaped_target(std::size_t output, const Array& matrix) const {
    const TablePort& port = task_.outputs[output];
    const Index rows = matrix.shape()[0];
    if (!has_one_column_each()) {
      const std::optional<Dims> row = row_shape(port, matrix.shape()[1]);
      return row ? matrix.reshape(Dims{rows}.followed_by(*row).to_shape()) : matrix;
    }
    return spreads(output)
               ? spread_over_classes(matrix, known_row_size(port), columns_.targets[output])
               : matrix.reshape({rows});
  }

  TableTask& task_;
  const TableData& table_;
  const TableColumns& columns_;
  std::vector<bool> has_gap_, lacks_target_;  // By row.
};

}  // namespace

TableExamples read_examples(TableTask& task, const TableColumns& columns) {
  return ExampleReader(task, columns).read();
}

}  // namespace switchyard::detail
