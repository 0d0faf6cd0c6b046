#pragma once
// The texts that stand for indices: from --labels, or as the model was trained.

#include <switchyard/model.hpp>
#include <switchyard/table.hpp>

#include "commands.hpp"

namespace switchyard::cli {

using Names = std::vector<std::string>;

class LabelLists {
 public:
  LabelLists(Metadata& saved, Table table, const Arguments& arguments);

  // Empty if there are none. `place` names the input or output that the column is for, under which
  // the model keeps them.
  Names of(const std::string& column, const std::string& place);
  void keep(const std::string& place, const Names& labels);

 private:
  Metadata& saved_;
  Table table_;
  std::map<std::string, Names> given_;  // By the file's spelling of the column.
};

}  // namespace switchyard::cli
