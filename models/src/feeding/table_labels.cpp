#include "feeding/table_labels.hpp"

#include "core/fail.hpp"
#include "data/cells.hpp"
#include "data/column_values.hpp"
#include "feeding/table_columns.hpp"

namespace switchyard::detail {
namespace {

// Those that were given, or else those of training, which the schema has under `key`.
Names known_labels(TableTask& task, const std::string& column, const std::string& key) {
  const auto spelling = [&](const std::string& name) {
    return task.table.find(name).value_or(name);
  };
  const Names& trained = task.schema[key];
  for (const auto& [name, labels] : task.options.labels) {
    if (labels.empty() || spelling(name) != spelling(column)) continue;
    std::map<std::string, std::size_t> trained_index;
    for (std::size_t i = 0; i < trained.size(); ++i) trained_index[lower_case(trained[i])] = i;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const std::string label = lower_case(labels[i]);
      if (trained_index.contains(label) &&
          (i >= trained.size() || lower_case(trained[i]) != label)) {
        fail("--labels gives \"{}\" another index than in training, where {}={}", labels[i], column,
             listing(trained, ","));
      }
    }
    task.schema.set(key, labels);
    return labels;
  }
  return trained;
}

// Sorted as texts, $900 would come after $1200.
void refuse_units(const TableTask& task, const std::string& column, const Names& labels) {
  const std::string unit = labels.empty() ? "" : unit_of(labels[0]);
  const auto has_it = [&](const std::string& label) { return unit_of(label) == unit; };
  require(unit.empty() || !std::ranges::all_of(labels, has_it),
          "{0}: column \"{1}\" holds numbers with units ({2}); remove the units, or list them as "
          "labels with --labels {1}=A,B,...",
          task.table.source, column, listing(labels));
}

Names learnt(TableTask& task, const std::string& column, const std::string& key, Names labels) {
  if (!labels.empty())
    task.notes.push_back(fmt::format("Labels by index: {}={}", column, listing(labels, ",")));
  task.schema.set(key, labels);
  return labels;
}

}  // namespace

Names input_labels(TableTask& task, const std::string& input, std::size_t position,
                   const std::string& column) {
  const std::string key = schema_key::input_labels(input, position);
  Names labels = known_labels(task, column, key);
  // Another file may lack a text, which would shift the later ones.
  const bool may_learn =
      task.use == TableTask::Use::training && !task.schema.has(schema_key::means(input));
  const Index place = task.table.place_of(column);
  if (!labels.empty() || !may_learn || has_number(task.table, place)) return labels;
  labels = distinct_labels(task.table, place);
  refuse_units(task, column, labels);
  constexpr Index telling_rows = 20;
  if (task.table.rows >= telling_rows && std::ssize(labels) == task.table.rows) {
    task.warnings.push_back(fmt::format(
        "{}: no two rows share a text in column \"{}\", as with names or dates; see --drop",
        task.table.source, column));
  }
  return learnt(task, column, key, std::move(labels));
}

Names target_labels(TableTask& task, std::size_t output, const std::string& column) {
  const std::string key = schema_key::output_labels(output);
  const Index width = known_row_size(task.model.outputs[output]);
  const Index classes = std::max<Index>(width, 2);  // One value stands for two.
  Names labels = known_labels(task, column, key);
  require(std::ssize(labels) <= classes,
          "column \"{}\" has {} labels ({}), but the model has {} classes", column, labels.size(),
          listing(labels), classes);
  if (!labels.empty() || task.use == TableTask::Use::predicting) return labels;

  const Index place = task.table.place_of(column);
  if (!is_mostly_text(task.table, place) || (width == 1 && has_number(task.table, place)))
    return {};
  labels = distinct_labels(task.table, place);
  if (width == 1) refuse_units(task, column, labels);
  // With a label missing from this file, the later ones would get other indices than in training.
  require(std::ssize(labels) == classes,
          "{0}: column \"{1}\" has {2} label(s) ({3}), but the model has {4} classes; list them "
          "with --labels {1}=A,B,...",
          task.table.source, column, labels.size(), listing(labels), classes);
  return learnt(task, column, key, std::move(labels));
}

}  // namespace switchyard::detail
