#pragma once
// Depth first: a large batch goes through a stretch of steps a few rows at a time, so that what one
// step hands to the next stays in the cache, and no thread waits for another in between.

#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

struct Plan;

// Steps of a plan's main routine that treat rows apart, on shapes that are fixed but for the rows.
struct Stretch {
  // A slot that the stretch shares with the steps before or after it.
  struct Crossing {
    int slot;
    bool has_rows;
    bool is_released;  // Within the stretch. Of an output, only the shape is then read later.
  };

  int begin = 0, end = 0;
  Index group_rows = 1;  // The most rows that are best taken at once.
  std::vector<Crossing> inputs{}, outputs{};

  // How many groups to cut a batch into; 1 if it is better left whole.
  Index groups_for(Index rows, int threads) const;
};

// In their order.
std::vector<Stretch> find_stretches(const Plan& plan);

}  // namespace switchyard::detail
