#include "table_feed.hpp"

#include <fmt/format.h>

#include <sstream>

namespace switchyard::cli {
namespace {

std::string listing(std::span<const std::string> names) {
  constexpr std::size_t most_shown = 20;
  return fmt::format("{}{}", fmt::join(names.first(std::min(names.size(), most_shown)), ", "),
                     names.size() > most_shown ? ", ..." : "");
}

// The product of the known sizes beyond the first axis.
std::int64_t row_size(const Shape& shape) {
  std::int64_t size = 1;
  for (int axis = 1; axis < shape.rank(); ++axis)
    size *= shape[axis].known() ? shape[axis] : Dim(1);
  return size;
}

// Gives each row of a matrix the shape that `wanted` has, where one size may be free.
std::optional<Array> in_shape(const Array& matrix, const Shape& wanted) {
  const std::int64_t width = matrix.shape()[1];
  const std::int64_t free_size = width / std::max<std::int64_t>(row_size(wanted), 1);
  Shape shape{matrix.shape()[0]};
  for (int axis = 1; axis < wanted.rank(); ++axis)
    shape.push_back(wanted[axis].known() ? wanted[axis] : Dim(free_size));
  if (width == 0 || shape.size() != matrix.size()) return std::nullopt;
  return matrix.reshape(shape);
}

Array one_hot(const Array& indices, std::int64_t classes, const std::string& column) {
  Array rows = Array::zeros({indices.size(), classes});
  float* row = rows.mutable_values<float>().data();
  for (const int index : indices.values<int>()) {
    if (index < 0 || index >= classes) {
      throw Error(fmt::format("column \"{}\" has the label {}, but the model has {} classes",
                              column, index, classes));
    }
    row[index] = 1;
    row += classes;
  }
  return rows;
}

Array likeliest(const Array& scores, std::int64_t rows) {
  const Array exact = scores.astype(float64);
  const auto classes = static_cast<std::size_t>(scores.size() / rows);
  std::vector<int> indices;
  for (auto rest = exact.values<double>(); !rest.empty(); rest = rest.subspan(classes))
    indices.push_back(
        static_cast<int>(std::ranges::max_element(rest.first(classes)) - rest.begin()));
  return Array::from(indices, {rows});
}

}  // namespace

TableFeed::TableFeed(Model model, const Arguments& arguments)
    : model_(std::move(model)),
      arguments_(arguments),
      table_(read_csv(arguments.data, arguments.csv)) {
  // Under a mistyped name, a target would silently get its labels in sorted order.
  for (const std::string& entry : arguments.labels) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!table_.has_column(name) && std::ranges::count(arguments.target_columns, name) == 0)
      throw Error(
          fmt::format("{}: --labels names \"{}\", which is not a column", arguments.data, name));
  }
}

std::vector<std::string> TableFeed::listed_labels(const std::string& column) const {
  const auto is_column = [&](const std::string& name) {
    return name == column || (table_.has_column(name) && table_.has_column(column) &&
                              table_.columns_except({name}) == table_.columns_except({column}));
  };
  std::vector<std::string> labels;
  for (const std::string& entry : arguments_.labels) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!is_column(name)) continue;
    std::istringstream list(entry.substr(name.size() + 1));
    for (std::string label; std::getline(list, label, ',');) labels.push_back(label);
  }
  return labels;
}

Array TableFeed::input_from(const std::vector<std::string>& columns, std::size_t input) const {
  const Tensor tensor = model_.inputs()[input];
  const std::vector<std::string> labels =
      columns.size() == 1 ? listed_labels(columns[0]) : std::vector<std::string>();
  if (labels.empty() && columns.size() == 1 && table_.is_text(columns[0])) {
    throw Error(fmt::format("{0}: column \"{1}\" holds text; number it with --labels {1}=A,B,...",
                            arguments_.data, columns[0]));
  }
  // The count comes first, since a forgotten --target or --drop explains a bad cell.
  if (!in_shape(Array::zeros({1, columns.size()}), tensor.shape())) {
    throw Error(fmt::format(
        "{}: input \"{}\" has shape {}, but {} column(s) are left for it ({}); see --target and "
        "--drop",
        arguments_.data, model_.input_names()[input], to_string(tensor.shape()), columns.size(),
        listing(columns)));
  }
  return *in_shape(labels.empty()
                       ? table_.numbers(columns, tensor.dtype())
                       : table_.labels(columns[0], labels).indices.reshape({table_.rows(), 1}),
                   tensor.shape());
}

std::vector<Array> TableFeed::inputs() {
  std::vector<std::string> taken = arguments_.dropped;
  for (const std::string& target : arguments_.target_columns) {
    // A file to predict for need not have the column that its labels are listed under.
    if (table_.has_column(target) || listed_labels(target).empty()) taken.push_back(target);
  }
  const std::vector<std::string> names = model_.input_names();
  std::vector<Array> arrays(names.size());
  std::vector<std::string> unmatched;
  std::size_t remaining = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Shape shape = model_.inputs()[i].shape();
    if (table_.has_column(names[i]) && row_size(shape) == 1 &&
        (shape.rank() < 2 || shape[1].known())) {
      arrays[i] = input_from({names[i]}, i);
      taken.push_back(names[i]);
    } else {
      unmatched.push_back(names[i]);
      remaining = i;
    }
  }
  const std::vector<std::string> rest = table_.columns_except(taken);
  if (unmatched.size() > 1) {
    throw Error(
        fmt::format("{}: all inputs but one need a column of their name; these have none: {}",
                    arguments_.data, fmt::join(unmatched, ", ")));
  }
  if (unmatched.empty()) return arrays;
  arrays[remaining] = input_from(rest, remaining);
  notes_ += fmt::format("Columns for input \"{}\": {}\n", unmatched[0], listing(rest));
  return arrays;
}

Array TableFeed::class_target(const std::string& column, std::int64_t width) {
  const std::vector<std::string> listed = listed_labels(column);
  if (listed.empty() && !table_.is_text(column))
    return one_hot(table_.numbers({column}, int32), width, column);
  const Labels labels = table_.labels(column, listed);
  // With a label missing from this file, the later ones would get other indices than in training.
  const std::int64_t classes = std::max<std::int64_t>(width, 2);
  if (std::ssize(labels.names) > classes ||
      (listed.empty() && std::ssize(labels.names) < classes)) {
    throw Error(fmt::format(
        "{0}: column \"{1}\" has {2} label(s) ({3}), but the model has {4} classes; list them with "
        "--labels {1}=A,B,...",
        arguments_.data, column, labels.names.size(), listing(labels.names), classes));
  }
  if (listed.empty())
    notes_ += fmt::format("Labels by index: {}={}\n", column, fmt::join(labels.names, ","));
  return arguments_.one_hot ? one_hot(labels.indices, width, column) : labels.indices;
}

std::vector<Array> TableFeed::targets() {
  const std::vector<std::string>& columns = arguments_.target_columns;
  const Tensors outputs = model_.outputs();
  if (outputs.size() == 1 && columns.size() > 1) {
    const Array matrix = table_.numbers(columns);
    return {in_shape(matrix, outputs[0].shape()).value_or(matrix)};
  }
  if (!columns.empty() && columns.size() != outputs.size()) {
    throw Error(fmt::format("the model has {} outputs, but --target was given {} time(s)",
                            outputs.size(), columns.size()));
  }
  std::vector<Array> arrays;
  for (const std::string& column : columns) {
    const std::int64_t width = row_size(outputs[arrays.size()].shape());
    const bool is_class = (arguments_.one_hot && width > 1) || !listed_labels(column).empty() ||
                          table_.is_text(column);
    arrays.push_back(is_class ? class_target(column, width)
                              : table_.numbers({column}).reshape({table_.rows()}));
  }
  return arrays;
}

std::vector<CsvColumn> TableFeed::columns_for(const Outputs& outputs) const {
  std::vector<CsvColumn> columns;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = model_.output_names()[i];
    const Shape& shape = outputs[i].shape();
    if (shape.rank() == 0 || shape[0] != table_.rows()) {
      throw Error(
          fmt::format("output \"{}\" has shape {}, so it has no row for each of the {} read", name,
                      to_string(shape), table_.rows()));
    }
    columns.push_back({name, outputs[i]});
    if (arguments_.target_columns.size() != outputs.size() || row_size(shape) < 2) continue;
    const std::string& target = arguments_.target_columns[i];
    const std::vector<std::string> labels = listed_labels(target);
    if (!labels.empty()) columns.push_back({target, likeliest(outputs[i], table_.rows()), labels});
  }
  return columns;
}

}  // namespace switchyard::cli
