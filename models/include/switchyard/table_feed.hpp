#pragma once
// Matches the columns of a CSV file with a model's inputs and outputs, as `switchyard --data` does.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <switchyard/model.hpp>
#include <switchyard/table.hpp>
#include <vector>

namespace switchyard {

/// What becomes of a gap: an empty cell, "NA", "?" or "NaN". Unless it is an error, a row without a
/// target is left out.
enum class Missing : std::uint8_t {
  error,
  mean,  ///< It gets the mean of its column in the training file.
  skip,  ///< Its row is left out.
};

/// What is not given is as it was in training. Messages name these by their flags, as `--one-hot`.
struct TableOptions {
  /// A column for each output, or several for one.
  std::vector<std::string> target{};
  std::vector<std::string> drop{};
  /// Columns to copy to the predictions, as text.
  std::vector<std::string> keep{};
  /// By column: its texts, in the order of their indices. Otherwise they are sorted.
  std::map<std::string, std::vector<std::string>> labels{};
  /// Spreads a target's labels over the classes.
  std::optional<bool> one_hot{};
  std::optional<Missing> missing{};
  /// An input is this many rows in a row, with the targets' columns, and its target is that of the
  /// next row.
  std::optional<std::int64_t> window{};
  CsvOptions csv{};
  /// Whether to tell std::clog of the columns, labels and gaps. Warnings go there regardless.
  bool verbose = true;
};

/// The `x` and `y` for `adapt` and `fit`. The model's metadata keeps all that it takes to read a
/// later file alike. Windows are not copied, so with those, `x.entries()` are the table's own rows.
Batch read_training_table(const Model& model, const std::filesystem::path& path,
                          const TableOptions& options);
/// The same for `evaluate`, which leaves the model as it is.
Batch read_test_table(const Model& model, const std::filesystem::path& path,
                      const TableOptions& options = {});

/// For `write_csv`: a row for each row or whole window. It has the columns to keep, the outputs,
/// and under the name of a `target` that has labels, the likeliest one.
std::vector<CsvColumn> predict_table(const Model& model, const std::filesystem::path& path,
                                     const TableOptions& options = {},
                                     const PredictOptions& predict_options = {});

}  // namespace switchyard
