// From a table to the columns of its predictions.
#include <numeric>

#include "core/elements.hpp"
#include "data/cells.hpp"
#include "data/reading.hpp"
#include "model/model_impl.hpp"
#include "ops/internal.hpp"
#include "passes/lowering.hpp"
#include "tables/examples.hpp"
#include "tables/labels.hpp"

namespace switchyard {
namespace {

using namespace detail;

std::vector<Array> predict_rows(const Model& model, const std::vector<Array>& inputs,
                                const PredictOptions& options) {
  const Outputs outputs = model.predict(inputs, options);
  const Index rows = inputs[0].shape()[0];
  const Names names = model.output_names();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = outputs[i].shape();
    require(shape.rank() > 0 && shape[0] == rows,
            "output \"{}\" has shape {}, so it has no row for each of the {} read", names[i], shape,
            rows);
  }
  return {outputs.begin(), outputs.end()};
}

std::vector<Array> copy_windows(const TableExamples& examples, Index first, Index count) {
  std::vector<Array> arrays;
  for (const Array& values : examples.inputs) {
    Dims shape = examples.windows->shapes[arrays.size()];
    shape[0] = count;
    Array& copy = arrays.emplace_back(Array::zeros(shape.to_shape(), values.dtype()));
    const Index bytes = shape.size() / count * bytes_of(values.dtype());
    for (Index i = 0; i < count; ++i) {
      copy_bytes(as_bytes(copy.mutable_data()) + i * bytes,
                 window_data(values, *examples.windows, first + i), bytes);
    }
  }
  return arrays;
}

// A few batches at a time, since all windows together would be many times the table.
std::vector<Array> predict_windows(const Model& model, const TableExamples& examples,
                                   const PredictOptions& options) {
  constexpr Index values_at_once = 1 << 18;
  const Index total = std::ssize(examples.rows);
  const Dims input(model.inputs()[0].shape());
  const Index batch =
      input.rank() > 0 && input[0] > 0 ? input[0] : std::clamp<Index>(options.batch_size, 1, total);
  const Index batch_values = examples.windows->shapes[0].size() / total * batch;
  const Index step = batch * std::max<Index>(values_at_once / batch_values, 1);
  std::vector<Array> outputs;
  for (Index first = 0; first < total; first += step) {
    const std::vector<Array> part =
        predict_rows(model, copy_windows(examples, first, std::min(step, total - first)), options);
    for (std::size_t i = 0; i < part.size(); ++i) {
      Dims shape(part[i].shape());
      shape[0] = total;
      if (first == 0) outputs.push_back(Array::zeros(shape.to_shape(), part[i].dtype()));
      require(shape.to_shape() == outputs[i].shape() && part[i].dtype() == outputs[i].dtype(),
              "output \"{}\" changes its shape from window to window", model.output_names()[i]);
      const Index bytes = bytes_of(part[i].dtype());
      copy_bytes(as_bytes(outputs[i].mutable_data()) + first * (shape.size() / total) * bytes,
                 part[i].data(), part[i].size() * bytes);
    }
  }
  return outputs;
}

CsvColumn kept_column(const TableData& table, const std::string& name,
                      std::span<const Index> rows) {
  const Index place = table.place_of(name);
  CsvColumn column{table.layout.names[place], Array::zeros({rows.size()}, int64)};
  const std::span<Index> indices = column.values.mutable_values<Index>();
  std::iota(indices.begin(), indices.end(), 0);
  for (Cells cells(table, place); !rows.empty() && cells.advance();) {
    if (cells.row() != rows.front()) continue;
    column.labels.emplace_back(cells.text());
    rows = rows.subspan(1);
  }
  return column;
}

// A single score is the chance of the second class.
Array likeliest_classes(const Array& scores) {
  const Array exact = scores.astype(float64);
  const Index rows = scores.shape()[0];
  const auto width = static_cast<std::size_t>(scores.size() / rows);
  std::vector<Index> indices;
  for (auto rest = exact.values<double>(); !rest.empty(); rest = rest.subspan(width)) {
    indices.push_back(width == 1 ? Index{rest[0] > 0.5}
                                 : std::ranges::max_element(rest.first(width)) - rest.begin());
  }
  return Array::from(indices, {rows});
}

bool ends_in_sigmoid(const Model& model, std::size_t output) {
  const Tensors outputs =
      inline_calls(impl_of(model).graph().without_masks(), false, false).results;
  return logits_of_sigmoid(outputs[output]).defined();
}

std::vector<CsvColumn> predicted_columns(const Model& model, TableTask& task,
                                         const PredictOptions& options) {
  require(!task.inputs.empty(), "the model needs an input");
  const TableColumns matched = match_columns(task);
  const TableExamples examples = read_examples(task, matched);
  std::vector<CsvColumn> columns;
  for (const std::string& name : task.options.keep)
    columns.push_back(kept_column(task.table, name, examples.rows));
  // Two columns of one name could not be told apart.
  const auto add = [&](CsvColumn column) {
    const auto kept = std::span(columns).first(task.options.keep.size());
    if (std::ranges::count(kept, name_key(column.name),
                           [](const CsvColumn& one) { return name_key(one.name); }) > 0)
      column.name = "predicted_" + column.name;
    columns.push_back(std::move(column));
  };

  const std::vector<Array> outputs = examples.windows
                                         ? predict_windows(model, examples, options)
                                         : predict_rows(model, examples.inputs, options);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    add({task.outputs[i].name, outputs[i]});
    if (matched.targets.size() != outputs.size()) continue;
    const Names labels = target_labels(task, i, matched.targets[i]);
    // Any other single value may be a probability or a logit, so it has no sure threshold.
    const Index width = outputs[i].size() / std::ssize(examples.rows);
    if (!labels.empty() && (width > 1 || (width == 1 && ends_in_sigmoid(model, i))))
      add({matched.targets[i], likeliest_classes(outputs[i]), labels});
  }
  return columns;
}

}  // namespace

std::vector<CsvColumn> predict_table(const Model& model, const std::filesystem::path& path,
                                     const TableOptions& options,
                                     const PredictOptions& predict_options) {
  return within_memory(path.string(), [&] {
    TableTask task(model, path, options, TableTask::Use::predicting);
    std::vector<CsvColumn> columns = predicted_columns(model, task, predict_options);
    task.report();
    return columns;
  });
}

}  // namespace switchyard
