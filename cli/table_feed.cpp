#include "table_feed.hpp"

#include <fmt/format.h>

#include <set>
#include <switchyard/input.hpp>

#include "arrays.hpp"

namespace switchyard::cli {
namespace {

std::string listing(std::span<const std::string> names) {
  constexpr std::size_t most_shown = 20;
  return fmt::format("{}{}", fmt::join(names.first(std::min(names.size(), most_shown)), ", "),
                     names.size() > most_shown ? ", ..." : "");
}

// These and the other keys of the metadata are in saved files, so they are for good.
std::string input_place(const std::string& input, std::int64_t position) {
  return fmt::format("input {} {}", input, position);
}
std::string output_place(std::size_t output) { return fmt::format("output {}", output); }

// One value stands for two classes.
std::int64_t class_count(std::int64_t width) { return std::max<std::int64_t>(width, 2); }

// A text is one cell, whatever its bytes.
Shape shape_in_cells(const Tensor& input) {
  if (!is_text_input(input)) return input.shape();
  Shape shape;
  for (int axis = 0; axis + 1 < input.rank(); ++axis) shape.push_back(input.shape()[axis]);
  return shape;
}

bool has_header(const Table& table) {
  int number = 0;
  return std::ranges::any_of(
      table.columns(), [&](const std::string& name) { return name != std::to_string(++number); });
}

}  // namespace

TableFeed::TableFeed(Model model, const Arguments& arguments)
    : model_(std::move(model)),
      arguments_(arguments),
      table_(read_csv(arguments.data, arguments.csv)),
      labels_(model_.metadata(), table_, arguments),
      targets_(target_columns()) {}

// Those that are named like an output go to it, and the others keep their order.
Names TableFeed::target_columns() const {
  Names columns = arguments_.target_columns;
  const Names outputs = model_.output_names();
  if (columns.size() != outputs.size()) return columns;
  const auto spelling = [&](const std::string& name) {
    return table_.find_column(name).value_or(name);
  };
  Names placed(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto found = std::ranges::find(columns, spelling(outputs[i]), spelling);
    if (found == columns.end()) continue;
    placed[i] = *found;
    columns.erase(found);
  }
  for (const std::string& column : columns) *std::ranges::find(placed, "") = column;
  return placed;
}

// By name if the file has any of the columns that the model was trained on, and else in file order.
Names TableFeed::feature_columns(const std::string& input, const Names& available) {
  if (!has_header(table_)) return available;
  Names& trained = model_.metadata()["switchyard.columns " + input];
  const std::set<std::string> offered(available.begin(), available.end());
  Names missing;
  for (const std::string& name : trained) {
    if (!offered.contains(table_.find_column(name).value_or(""))) missing.push_back(name);
  }
  if (!trained.empty() && missing.empty()) return trained;
  if (missing.size() < trained.size()) {
    throw Error(
        fmt::format("{}: input \"{}\" was trained on columns that are missing or left out: {}",
                    arguments_.data, input, listing(missing)));
  }
  trained = available;
  return available;
}

Array TableFeed::matrix_of(const Names& columns, const std::string& input, DType dtype) {
  Names numeric;
  std::map<std::int64_t, Array> labelled;
  for (std::int64_t i = 0; i < std::ssize(columns); ++i) {
    const Names labels = labels_.of(columns[i], input_place(input, i));
    if (labels.empty()) numeric.push_back(columns[i]);
    if (!labels.empty()) labelled[i] = table_.labels(columns[i], labels).indices;
  }
  Array matrix;
  try {
    matrix = table_.numbers(numeric, dtype);
  } catch (const Error& error) {
    const auto text =
        std::ranges::find_if(numeric, [&](const auto& name) { return table_.is_text(name); });
    if (text == numeric.end()) throw;
    throw Error(fmt::format(
        "{0}; number the texts of \"{1}\" with --labels {1}=A,B,... or leave it out with --drop",
        error.what(), *text));
  }
  for (const auto& [position, indices] : labelled) matrix = with_column(matrix, position, indices);
  return matrix;
}

Array TableFeed::input_from(const Names& columns, std::size_t input) {
  const Tensor tensor = model_.inputs()[input];
  const std::string name = model_.input_names()[input];
  // The count comes first, since a forgotten --target or --drop explains a bad cell.
  const std::optional<Array> cells =
      in_shape(Array::zeros({1, columns.size()}), shape_in_cells(tensor));
  if (!cells) {
    throw Error(fmt::format(
        "{}: input \"{}\" has shape {}, but {} column(s) are left for it ({}); see --target, "
        "--drop and --delimiter",
        arguments_.data, name, to_string(shape_in_cells(tensor)), columns.size(),
        listing(columns)));
  }
  if (!is_text_input(tensor))
    return *in_shape(matrix_of(columns, name, tensor.dtype()), tensor.shape());
  const Array texts = table_.texts(columns);
  Shape shape{table_.rows()};
  for (int axis = 1; axis < cells->shape().rank(); ++axis) shape.push_back(cells->shape()[axis]);
  shape.push_back(texts.shape()[-1]);
  return texts.reshape(shape);
}

std::vector<Array> TableFeed::inputs() {
  Names taken = arguments_.dropped;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    // A file to predict for need not have the column that labels are written under.
    if (table_.find_column(targets_[i]) || classes_of(targets_[i], i).empty())
      taken.push_back(targets_[i]);
  }
  const Names names = model_.input_names();
  std::vector<Array> arrays(names.size());
  Names unmatched;
  std::size_t remaining = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Shape shape = shape_in_cells(model_.inputs()[i]);
    if (table_.find_column(names[i]) && row_size(shape) == 1 &&
        (shape.rank() < 2 || shape[1].known())) {
      arrays[i] = input_from({names[i]}, i);
      taken.push_back(names[i]);
    } else {
      unmatched.push_back(names[i]);
      remaining = i;
    }
  }
  const Names rest = table_.columns_except(taken);
  if (unmatched.size() > 1) {
    throw Error(
        fmt::format("{}: all inputs but one need a column of their name; these have none: {}",
                    arguments_.data, fmt::join(unmatched, ", ")));
  }
  if (unmatched.empty()) return arrays;
  const Names columns = feature_columns(unmatched[0], rest);
  arrays[remaining] = input_from(columns, remaining);
  notes_ += fmt::format("Columns for input \"{}\": {}\n", unmatched[0], listing(columns));
  return arrays;
}

std::int64_t TableFeed::width_of(std::size_t output) const {
  return row_size(model_.outputs()[output].shape());
}

// The labels of an output, if it has any.
Names TableFeed::classes_of(const std::string& column, std::size_t output) {
  if (targets_.size() != model_.outputs().size()) return {};
  const Names labels = labels_.of(column, output_place(output));
  const std::int64_t classes = class_count(width_of(output));
  if (std::ssize(labels) > classes) {
    throw Error(fmt::format("column \"{}\" has {} labels ({}), but the model has {} classes",
                            column, labels.size(), listing(labels), classes));
  }
  return labels;
}

Names TableFeed::sorted_classes(const std::string& column, std::size_t output) {
  const Names labels = table_.labels(column).names;
  const std::int64_t width = width_of(output);
  const auto has_digit = [](const std::string& text) {
    return text.find_first_of("0123456789") != std::string::npos;
  };
  if (width == 1 && std::ranges::any_of(labels, has_digit)) {
    throw Error(
        fmt::format("{0}: column \"{1}\" holds text ({2}); remove any units from numbers, or list "
                    "two classes with --labels {1}=A,B",
                    arguments_.data, column, listing(labels)));
  }
  // With a label missing from this file, the later ones would get other indices than in training.
  const std::int64_t classes = class_count(width);
  if (std::ssize(labels) != classes) {
    throw Error(
        fmt::format("{0}: column \"{1}\" has {2} label(s) ({3}), but the model has {4} classes; "
                    "list them with --labels {1}=A,B,...",
                    arguments_.data, column, labels.size(), listing(labels), classes));
  }
  notes_ += fmt::format("Labels by index: {}={}\n", column, fmt::join(labels, ","));
  labels_.keep(output_place(output), labels);
  return labels;
}

Array TableFeed::target_from(const std::string& column, std::size_t output) {
  const std::int64_t width = width_of(output);
  const bool spreads = arguments_.one_hot && width > 1;
  Names labels = classes_of(column, output);
  if (labels.empty() && table_.is_text(column)) labels = sorted_classes(column, output);
  const Array values =
      labels.empty() ? table_.numbers({column}, spreads ? int32 : float32).reshape({table_.rows()})
                     : table_.labels(column, labels).indices;
  return spreads ? one_hot(values, width, column) : values;
}

std::vector<Array> TableFeed::targets() {
  const Tensors outputs = model_.outputs();
  if (outputs.size() == 1 && targets_.size() > 1) {
    const Array matrix = table_.numbers(targets_);
    return {in_shape(matrix, outputs[0].shape()).value_or(matrix)};
  }
  if (!targets_.empty() && targets_.size() != outputs.size()) {
    throw Error(fmt::format("the model has {} outputs, but --target was given {} time(s)",
                            outputs.size(), targets_.size()));
  }
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    arrays.push_back(target_from(targets_[i], i));
    if (outputs.size() > 1)
      notes_ +=
          fmt::format("Column for output \"{}\": {}\n", model_.output_names()[i], targets_[i]);
  }
  return arrays;
}

std::vector<CsvColumn> TableFeed::columns_for(const Outputs& outputs) {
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
    if (i >= targets_.size()) continue;
    const Names labels = classes_of(targets_[i], i);
    // A single value may be a probability or a logit, so it has no sure threshold.
    if (!labels.empty() && row_size(shape) > 1)
      columns.push_back({targets_[i], likeliest(outputs[i], table_.rows()), labels});
  }
  return columns;
}

}  // namespace switchyard::cli
