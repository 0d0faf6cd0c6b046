#pragma once
// Two ways to make a graph of a program.

#include "framework/random_graphs/program.hpp"

namespace switchyard::tests::random_graphs {

struct Graph {
  Tensors inputs;
  Tensor output;
  std::vector<Array> feed;
};

enum class Loops : bool { kept, unrolled };

// As a user would write it. An unrolled loop has a conditional for each turn.
Graph graph_with_conditionals(const Program& program, Parts& parts, Loops loops = Loops::kept);
// The oracle, for the program's own batch. Choices are made in C++: each branch that has rows is
// built on just those, and a partial function gets an operand that is in range in every row.
Graph graph_without_conditionals(const Program& program, Parts& parts);

}  // namespace switchyard::tests::random_graphs
