#pragma once
// Where each node of a function runs. Work that only one branch uses runs in that branch, so that
// the choice guards it. A per-row branch takes only work that treats rows apart.

#include "graph/ordering.hpp"

namespace switchyard::detail {

// Which conditionals may move into a branch, as other work does.
enum class Sinking : std::uint8_t {
  all,
  // Not one that holds a random op, into a per-row branch. There it would draw other numbers, since
  // it draws by the positions of its rows among all that its own branch would have had.
  keeping_every_draw,
  no_conditionals,
};

struct Home {
  static constexpr int function = -1;
  static constexpr int nowhere = -2;  // A count of rows that branches replace by their own.

  int owner = nowhere;  // The position of a switch, or one of the above.
  int branch = 0;

  bool is_branch() const { return owner >= 0; }
  bool operator==(const Home& other) const = default;
};

// For the node at each position. Work that moves goes only into the function's own switches; what
// is nested deeper is the next level's to decide.
std::vector<Home> find_homes(const Ordering& ordering, Sinking sinking);

// Whether `input` of `node` is a size that counts the rows with this symbol.
bool takes_count_of(Index rows, const Node& node, std::size_t input);

}  // namespace switchyard::detail
