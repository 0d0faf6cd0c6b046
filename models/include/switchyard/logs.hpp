#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace switchyard {

/// "loss" and each metric. With several outputs, their names lead: "head_loss", "head_accuracy".
using Logs = std::map<std::string, double, std::less<>>;

/// One value for each epoch. Validation figures start with "val_".
using History = std::map<std::string, std::vector<double>, std::less<>>;

struct BranchRows {
  std::string branch;  ///< Its key, "default", "true", "false", or a loop's number of turns.
  std::int64_t rows = 0;
};

/// For each conditional, by its name or its layer's: the rows that each branch took. For each
/// loop: the rows for each number of turns that occurred, in ascending order.
using RouteCounts = std::map<std::string, std::vector<BranchRows>, std::less<>>;

/// `text` with its control characters written as `\x1b` is, so that a name from a file cannot
/// command a terminal. The library's own messages are like this already.
std::string printable(std::string_view text);

}  // namespace switchyard
