#include "label_lists.hpp"

#include <fmt/format.h>

#include <cctype>
#include <sstream>

namespace switchyard::cli {
namespace {

std::string key_for(const std::string& place) { return "switchyard.labels " + place; }

bool is_alike(const std::string& a, const std::string& b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

}  // namespace

LabelLists::LabelLists(Metadata& saved, Table table, const Arguments& arguments)
    : saved_(saved), table_(std::move(table)) {
  for (const std::string& entry : arguments.labels) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::optional<std::string> column = table_.find_column(name);
    // Under a mistyped name, a target would silently get its labels in sorted order.
    if (!column && std::ranges::count(arguments.target_columns, name) == 0)
      throw Error(
          fmt::format("{}: --labels names \"{}\", which is not a column", arguments.data, name));
    std::istringstream list(entry.substr(name.size() + 1));
    for (std::string label; std::getline(list, label, ',');)
      given_[column.value_or(name)].push_back(label);
  }
}

Names LabelLists::of(const std::string& column, const std::string& place) {
  const auto found = saved_.find(key_for(place));
  const Names trained = found != saved_.end() ? found->second : Names();
  const auto given = given_.find(table_.find_column(column).value_or(column));
  if (given == given_.end()) return trained;
  const Names& labels = given->second;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto is_this = [&](const std::string& label) { return is_alike(label, labels[i]); };
    if (std::ranges::none_of(trained, is_this) || (i < trained.size() && is_this(trained[i])))
      continue;
    throw Error(fmt::format("--labels gives \"{}\" another index than in training, where {}={}",
                            labels[i], column, fmt::join(trained, ",")));
  }
  keep(place, labels);
  return labels;
}

void LabelLists::keep(const std::string& place, const Names& labels) {
  saved_[key_for(place)] = labels;
}

}  // namespace switchyard::cli
