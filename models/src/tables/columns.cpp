#include "tables/columns.hpp"

#include <set>

#include "core/fail.hpp"
#include "data/cells.hpp"

namespace switchyard::detail {
namespace {

using Use = TableTask::Use;

// Without the axis of a text's bytes.
Dims shape_in_cells(const TablePort& port) {
  const Dims shape(port.shape);
  require(shape.ranked(), "\"{}\" has no known rank, so a table cannot fit it", port.name);
  return port.is_text && shape.rank() > 0 ? shape.without(shape.rank() - 1) : shape;
}

Dims row_in_cells(const TablePort& port) {
  const Dims shape = shape_in_cells(port);
  return shape.rank() > 0 ? shape.without(0) : shape;
}

Index known_size(const Dims& shape) {
  Index size = 1;
  for (const Index extent : shape) size *= extent >= 0 ? extent : 1;
  return size;
}

// One size may be free.
std::optional<Dims> holding(Dims shape, Index count) {
  const Index free_size = count / std::max<Index>(known_size(shape), 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = free_size;
  }
  return count > 0 && shape.size() == count ? std::optional(shape) : std::nullopt;
}

bool is_among(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

class ColumnMatcher {
 public:
  explicit ColumnMatcher(TableTask& task)
      : task_(task),
        table_(task.table),
        schema_(task.schema),
        inputs_(task.inputs),
        has_header_(task.has_header()) {}

  TableColumns match() {
    const std::optional<TableColumns> placed = has_known_names() ? std::nullopt : by_place();
    TableColumns columns = placed ? *placed : by_name();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      check_fit(inputs_[i], columns.inputs[i]);
      if (!is_named(inputs_[i])) remark_on(inputs_[i], columns.inputs[i]);
    }
    if (task_.use == Use::training) learn(columns);
    return columns;
  }

 private:
  // Whether it takes one column, and the file has one of its name.
  bool is_named(const TablePort& input) const {
    const Dims row = row_in_cells(input);
    const bool takes_any_count =
        row.rank() > 0 && row[0] < 0 && (task_.window == 0 || row.rank() == 1);
    return !takes_any_count && row_shape(input, 1, task_.window) && table_.find(input.name);
  }

  const Names& trained_names(const TablePort& input) const {
    const bool has_own = schema_.has(schema_key::names(input.name));
    return schema_[has_own || !schema_.has(schema_key::header) ? schema_key::names(input.name)
                                                               : schema_key::sources(input.name)];
  }

  bool has_any(const Names& names) const {
    return has_header_ && std::ranges::any_of(
                              names, [&](const auto& one) { return table_.find(one).has_value(); });
  }

  bool has_known_names() const {
    return std::ranges::any_of(inputs_, [&](const TablePort& input) {
      return is_named(input) || has_any(trained_names(input));
    });
  }

  // Those that are named like an output go to it, and the others keep their order.
  Names given_targets() const {
    Names columns = task_.options.target;
    const std::vector<TablePort>& outputs = task_.outputs;
    if (columns.size() != outputs.size()) return columns;
    const auto spelling = [&](const std::string& name) { return table_.find(name).value_or(name); };
    Names placed(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto found = std::ranges::find(columns, spelling(outputs[i].name), spelling);
      if (found == columns.end()) continue;
      placed[i] = *found;
      columns.erase(found);
    }
    for (const std::string& column : columns) *std::ranges::find(placed, "") = column;
    return placed;
  }

  bool needs_kept_targets() const {
    return task_.options.target.empty() && task_.use != Use::predicting;
  }

  // For each column of the training file, the one in its place. The targets may be absent.
  std::map<std::string, std::string> counterparts() const {
    const Names now = table_.names_except({});
    Names then = schema_[schema_key::layout];
    if (then.size() != now.size())
      std::erase_if(then,
                    [&](const auto& one) { return is_among(schema_[schema_key::targets], one); });
    if (then.size() != now.size()) return {};
    std::map<std::string, std::string> counterpart;
    for (std::size_t i = 0; i < now.size(); ++i) {
      const bool has_names = has_header_ && schema_.has(schema_key::header);
      if (has_names && table_.find(then[i]).value_or(now[i]) != now[i]) return {};
      counterpart[then[i]] = now[i];
    }
    return counterpart;
  }

  // If the file has the columns of training in their order, and no option says otherwise.
  std::optional<TableColumns> by_place() {
    const std::map<std::string, std::string> counterpart = counterparts();
    const auto translated = [&](const Names& then) {
      Names now;
      for (const std::string& name : then) {
        if (!counterpart.contains(name)) return Names();
        now.push_back(counterpart.at(name));
      }
      return now;
    };
    const Names targets = translated(schema_[schema_key::targets]);
    TableColumns columns{{}, needs_kept_targets() ? targets : given_targets()};
    Names read;
    for (const TablePort& input : inputs_) {
      const Names& own =
          columns.inputs.emplace_back(translated(schema_[schema_key::sources(input.name)]));
      if (own.empty()) return std::nullopt;
      read.insert(read.end(), own.begin(), own.end());
    }
    for (const std::string& name : task_.options.target) {
      const std::optional<std::string> column = table_.find(name);
      if (column && !is_among(targets, *column)) return std::nullopt;
    }
    for (const std::string& name : task_.options.drop) {
      if (is_among(read, as_in_file({name})[0])) return std::nullopt;
    }
    if (targets.size() < schema_[schema_key::targets].size()) {
      if (task_.use != Use::predicting) return std::nullopt;
      // It might as well lack a column that was dropped, and have the target.
      if (read.size() + task_.options.drop.size() < counterpart.size()) {
        task_.warnings.push_back(fmt::format(
            "{}: it has fewer columns than the training file, and is taken to lack the target; "
            "otherwise give --target and --drop",
            table_.source));
      }
    }
    return columns;
  }

  Names kept_targets() const {
    const Names& targets = schema_[schema_key::targets];
    for (const std::string& name : targets) {
      require(schema_.has(schema_key::header) && has_any({name}),
              "{}: it has no column for {}, the target in training; give --target", table_.source,
              quoted_cell(name));
    }
    return targets;
  }

  // The columns that no input may take.
  Names left_out(const Names& targets) const {
    Names names = task_.options.drop;
    const Names& trained = schema_[schema_key::targets];
    const bool were_named = targets.empty() && schema_.has(schema_key::header);
    for (std::size_t i = 0; i < (were_named ? trained : targets).size(); ++i) {
      const std::string& name = (were_named ? trained : targets)[i];
      // A file to predict for need not have the column that labels are written under.
      const bool is_known = task_.options.labels.contains(name) ||
                            schema_.has(schema_key::output_labels(i)) ||
                            std::ranges::count(trained, name_key(name), name_key) > 0;
      if (task_.use == Use::predicting && is_known && !table_.find(name)) continue;
      (void)table_.place_of(name);
      if (task_.window == 0) names.push_back(name);
    }
    return names;
  }

  TableColumns by_name() const {
    TableColumns columns{std::vector<Names>(inputs_.size()),
                         needs_kept_targets() ? kept_targets() : given_targets()};
    Names taken = left_out(columns.targets), unmatched;
    std::size_t remaining = 0;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (is_named(inputs_[i])) {
        columns.inputs[i] = {inputs_[i].name};
        taken.push_back(inputs_[i].name);
      } else {
        unmatched.push_back(inputs_[i].name);
        remaining = i;
      }
    }
    const Names rest = table_.names_except(taken);
    require(unmatched.size() <= 1,
            "{}: all inputs but one need a column of their name; these have none: {}",
            table_.source, join(unmatched));
    if (unmatched.empty()) return columns;
    const TablePort& input = inputs_[remaining];
    Names& own = columns.inputs[remaining] = trained_columns(input, rest).value_or(rest);
    // A column to keep is an input only if there is room for it.
    taken.insert(taken.end(), task_.options.keep.begin(), task_.options.keep.end());
    if (own == rest && !row_shape(input, std::ssize(own), task_.window))
      own = table_.names_except(taken);
    return columns;
  }

  // Nothing if the file has none of them.
  std::optional<Names> trained_columns(const TablePort& input, const Names& available) const {
    if (!has_header_) return std::nullopt;
    const std::set<std::string> offered(available.begin(), available.end());
    Names found, missing;
    for (const std::string& name : trained_names(input)) {
      (offered.contains(table_.find(name).value_or("")) ? found : missing).push_back(name);
    }
    if (found.empty()) return std::nullopt;
    require(missing.empty(),
            "{}: input \"{}\" was trained on columns that are missing or left out: {}",
            table_.source, input.name, listing(missing));
    return found;
  }

  // This comes before any cell is read, since a forgotten option explains a bad cell.
  void check_fit(const TablePort& input, const Names& columns) const {
    if (row_shape(input, std::ssize(columns), task_.window)) return;
    fail(
        "{}: input \"{}\" has shape {}, but {} column(s) are left for it ({}){}; see --target, "
        "--drop, --window and --delimiter",
        table_.source, input.name, shape_in_cells(input), columns.size(), listing(columns),
        task_.window > 0 ? fmt::format(" in windows of {} rows", task_.window) : "");
  }

  bool are_as_trained(const TablePort& input, const Names& columns) const {
    return std::ranges::equal(trained_names(input), columns, {}, name_key, name_key);
  }

  void remark_on(const TablePort& input, const Names& columns) {
    task_.notes.push_back(
        fmt::format("Columns for input \"{}\": {}", input.name, listing(columns)));
    if (!has_header_ || trained_names(input).empty() || are_as_trained(input, columns)) return;
    task_.warnings.push_back(
        fmt::format("{}: input \"{}\" was trained on {}, but gets {}, in file order", table_.source,
                    input.name, listing(trained_names(input)), listing(columns)));
  }

  Names as_in_file(Names names) const {
    for (std::string& name : names) name = table_.layout.names[table_.place_of(name)];
    return names;
  }

  void learn(const TableColumns& columns) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const TablePort& input = inputs_[i];
      if (has_header_ && !is_named(input))
        schema_.set(schema_key::names(input.name), columns.inputs[i]);
      schema_.set(schema_key::sources(input.name), as_in_file(columns.inputs[i]));
    }
    schema_.set(schema_key::targets, as_in_file(columns.targets));
    schema_.set(schema_key::layout, table_.names_except({}));
    schema_.set(schema_key::header, has_header_ ? Names{"yes"} : Names());
  }

  TableTask& task_;
  const TableData& table_;
  TableSchema& schema_;
  const std::vector<TablePort>& inputs_;
  bool has_header_;
};

}  // namespace

TableColumns match_columns(TableTask& task) { return ColumnMatcher(task).match(); }

std::optional<Dims> row_shape(const TablePort& port, Index columns, Index window) {
  const Dims row = row_in_cells(port);
  if (window == 0 || row.rank() < 2) return holding(row, columns * std::max<Index>(window, 1));
  const std::optional<Dims> step = holding(row.without(0), columns);
  if (!step || (row[0] >= 0 && row[0] != window)) return std::nullopt;
  return Dims{window}.followed_by(*step);
}

Index known_row_size(const TablePort& port) { return known_size(row_in_cells(port)); }

}  // namespace switchyard::detail
