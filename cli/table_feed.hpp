#pragma once
// Matches the columns of a CSV file with a model's inputs and outputs.

#include <switchyard/model.hpp>
#include <switchyard/table.hpp>

#include "commands.hpp"

namespace switchyard::cli {

class TableFeed {
 public:
  TableFeed(Model model, const Arguments& arguments);

  std::vector<Array> inputs();
  std::vector<Array> targets();
  // What depended on the order of columns or labels, for the user to check.
  const std::string& notes() const { return notes_; }
  // One row for each row read, with the likeliest label where the target's labels were listed.
  std::vector<CsvColumn> columns_for(const Outputs& outputs) const;

 private:
  // Empty unless --labels lists them.
  std::vector<std::string> listed_labels(const std::string& column) const;
  Array input_from(const std::vector<std::string>& columns, std::size_t input) const;
  Array class_target(const std::string& column, std::int64_t width);

  Model model_;
  const Arguments& arguments_;
  Table table_;
  std::string notes_;
};

}  // namespace switchyard::cli
