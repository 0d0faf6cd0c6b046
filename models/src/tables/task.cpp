#include "tables/task.hpp"

#include <charconv>

#include "core/fail.hpp"
#include "distributed/cluster.hpp"
#include "graph/leaves.hpp"
#include "io/terminal.hpp"

namespace switchyard::detail {
namespace {

std::vector<TablePort> ports_of(const Tensors& tensors, const Names& names, bool are_inputs) {
  std::vector<TablePort> ports;
  for (const Tensor& tensor : tensors) {
    ports.push_back({names[ports.size()], tensor.dtype(), tensor.shape(),
                     are_inputs && is_text_placeholder(tensor)});
  }
  return ports;
}

Precedent precedent_in(const TableSchema& schema, const TableOptions& options) {
  Names asked = options.drop;
  asked.insert(asked.end(), options.target.begin(), options.target.end());
  asked.insert(asked.end(), options.keep.begin(), options.keep.end());
  return {schema.has(schema_key::layout),
          schema.has(schema_key::header) ? schema[schema_key::layout] : Names(), asked};
}

Missing kept_missing(const TableSchema& schema) {
  const std::string word = schema.word(schema_key::missing);
  return word == "mean" ? Missing::mean : word == "skip" ? Missing::skip : Missing::error;
}

Index kept_window(const TableSchema& schema) {
  const std::string word = schema.word(schema_key::window);
  Index window = 0;
  std::from_chars(word.data(), word.data() + word.size(), window);
  return window;
}

}  // namespace

TableTask::TableTask(const Model& model, const std::filesystem::path& path,
                     const TableOptions& given, Use wanted)
    : inputs(ports_of(model.inputs(), model.input_names(), true)),
      outputs(ports_of(model.outputs(), model.output_names(), false)),
      options(given),
      use(wanted),
      schema(model.metadata()),
      table(read_table(path, options.csv, precedent_in(schema, options))),
      missing(options.missing.value_or(kept_missing(schema))),
      window(options.window.value_or(kept_window(schema))),
      one_hot(options.one_hot.value_or(schema.has(schema_key::one_hot))) {
  require(window >= 0, "a window cannot have {} rows", window);
  require(window <= table.rows - (use == Use::predicting ? 0 : 1),
          "{}: its {} row(s) are too few for a window of {}{}", table.source, table.rows, window,
          use == Use::predicting ? "" : " and a target after it");

  // Under a mistyped name, a column would silently get its labels in sorted order.
  for (const auto& [name, labels] : options.labels) {
    require(table.find(name) || std::ranges::count(options.target, name) > 0,
            "{}: --labels names \"{}\", which is not a column", table.source, name);
  }

  // Another delimiter tells of another program, which may also write numbers in another way.
  const char delimiter = table.layout.dialect.delimiter;
  const std::string kept = schema.word(schema_key::decimal);
  if (kept.size() == 2 && kept[1] == delimiter) table.fallback_mark = kept[0];
  if (options.csv.decimal)
    schema.set(schema_key::decimal, {std::string{*options.csv.decimal, delimiter}});

  const auto keep = [&](const char* key, bool holds, const std::string& word) {
    schema.set(key, holds ? Names{word} : Names());
  };
  keep(schema_key::missing, missing != Missing::error, missing == Missing::mean ? "mean" : "skip");
  keep(schema_key::window, window > 0, std::to_string(window));
  keep(schema_key::one_hot, one_hot, "yes");

  if (table.empty_rows > 0 && (use == Use::predicting || window > 0)) {
    warnings.push_back(fmt::format(
        "{}: line {} has only empty cells, so it is skipped{}, and later rows move up",
        table.source, table.first_empty_line,
        table.empty_rows > 1 ? fmt::format(" like {} more", table.empty_rows - 1) : ""));
  }
}

bool TableTask::has_header() const {
  int number = 0;
  return std::ranges::any_of(table.layout.names, [&](const std::string& name) {
    return name != std::to_string(++number);
  });
}

void TableTask::report() const {
  if (!is_chief()) return;
  for (const std::string& note : notes) {
    if (options.verbose) log_line(note);
  }
  for (const std::string& warning : warnings) log_warning(warning);
}

std::string listing(std::span<const std::string> names, std::string_view separator) {
  constexpr std::size_t most_shown = 20;
  Names shown(names.begin(), names.begin() + std::min(std::ssize(names), Index{most_shown}));
  if (names.size() > most_shown) shown.emplace_back("...");
  return join(shown, separator);
}

}  // namespace switchyard::detail
