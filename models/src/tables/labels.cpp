#include "tables/labels.hpp"

#include <set>

#include "core/fail.hpp"
#include "data/cells.hpp"
#include "data/column_values.hpp"
#include "tables/columns.hpp"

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

// Sorted as texts, $900 would come after $1200. Units recur, unlike the endings of 1st, 2nd and
// 3rd.
void refuse_units(const TableTask& task, const std::string& column, const Names& labels) {
  std::set<std::string> units;
  for (const std::string& label : labels) units.insert(unit_of(label));
  require(
      labels.empty() || units.contains("") ||
          units.size() > std::max<std::size_t>(labels.size() / 2, 1),
      "{0}: column \"{1}\" holds numbers with units or signs ({2}); write them plainly, or list "
      "them as labels with --labels {1}=A,B,...",
      task.table.source, column, listing(labels));
}

bool look_like_ids(const Names& labels, Index rows) {
  constexpr std::size_t telling_count = 20;
  const auto has_digit = [](const std::string& label) {
    return label.find_first_of("0123456789") != std::string::npos;
  };
  return labels.size() >= telling_count &&
         (std::ssize(labels) == rows || std::ranges::all_of(labels, has_digit));
}

Names learnt(TableTask& task, const std::string& column, const std::string& key, Names labels) {
  std::string note = fmt::format("Labels by index: {}={}", column, listing(labels, ","));
  // In a series, the target is an input too.
  if (!labels.empty() && std::ranges::count(task.notes, note) == 0)
    task.notes.push_back(std::move(note));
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
  if (look_like_ids(labels, task.table.rows)) {
    task.warnings.push_back(fmt::format(
        "{}: the {} texts of column \"{}\" are numbered, but look like names or dates; see --drop",
        task.table.source, labels.size(), column));
  }
  return learnt(task, column, key, std::move(labels));
}

Names target_labels(TableTask& task, std::size_t output, const std::string& column) {
  const std::string key = schema_key::output_labels(output);
  const Index width = known_row_size(task.outputs[output]);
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
