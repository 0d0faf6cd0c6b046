#pragma once
// Matches the columns of a CSV file with a model's inputs and outputs. The model's metadata keeps
// their names and labels, so that a later file is read as the training file was.

#include <switchyard/model.hpp>
#include <switchyard/table.hpp>

#include "commands.hpp"
#include "label_lists.hpp"

namespace switchyard::cli {

class TableFeed {
 public:
  TableFeed(Model model, const Arguments& arguments);

  std::vector<Array> inputs();
  std::vector<Array> targets();
  // What depended on the order of columns or labels, for the user to check.
  const std::string& notes() const { return notes_; }
  // One row for each row read, with the likeliest label where the target has labels.
  std::vector<CsvColumn> columns_for(const Outputs& outputs);

 private:
  Names target_columns() const;
  Names feature_columns(const std::string& input, const Names& available);
  Array input_from(const Names& columns, std::size_t input);
  Array matrix_of(const Names& columns, const std::string& input, DType dtype);
  std::int64_t width_of(std::size_t output) const;
  Names classes_of(const std::string& column, std::size_t output);
  Names sorted_classes(const std::string& column, std::size_t output);
  Array target_from(const std::string& column, std::size_t output);

  Model model_;
  const Arguments& arguments_;
  Table table_;
  LabelLists labels_;
  Names targets_;
  std::string notes_;
};

}  // namespace switchyard::cli
