#pragma once
// A random program, with the batch that it runs on. A seed gives the same one everywhere.

#include <array>
#include <iosfwd>

#include "framework/random_graphs/generators.hpp"

namespace switchyard::tests::random_graphs {

inline constexpr int route_count = 3;
inline constexpr int most_turns = 3;

struct Expression;
// Its value is that of its last expression, or without any, of the last one in scope.
using Block = std::vector<Expression>;

// It names earlier values by their positions among those in scope, so blocks capture.
struct Expression {
  enum class Kind : std::uint8_t {
    generated,
    // These choose among `blocks` by a route.
    switch_case,
    switch_layer,
    cond,
    case_of,
    masked_switch,  // Whose even branches return a mask, which a recurrent layer then reads.
    // These repeat their block as often as a route says, with `b` and `a` as the two variables.
    while_loop,
    fori_loop,
    scan,
    // A partial function and a block after it, both written outside the conditional that is their
    // only user. Its operand is out of range where the route, or either of two, is 0.
    guard,
    double_guard,
    // Of the block's value, by `a`.
    gradient,
    gradient_penalty,
  };

  Kind kind = Kind::generated;
  const Generator* generator = nullptr;
  int a = 0, b = 0;
  int weights = 0;  // Uses of a generator with the same number share them.
  int variant = 0;
  int route = 0;
  bool per_row = false;
  // Whether the enclosing block adds this to its value, so that all the block's rows use it.
  bool is_anchored = false;
  int rowless_branch = -1;  // It returns a weight in place of its block's value.
  std::vector<Block> blocks{};

  bool is_loop() const { return kind >= Kind::while_loop && kind <= Kind::scan; }
};

struct Program {
  DType dtype = float32;
  int rows = 0, channels = 0;
  // Starts with two even branches, each with a large product of its own.
  bool is_wide = false;
  Block block;
  Array x, targets;
  std::vector<std::array<int, route_count>> row_routes;
  std::array<int, route_count> batch_routes{};
};

Program draw_program(unsigned seed);
// Visits nested ones too.
void for_each_expression(const Block& block, const std::function<void(const Expression&)>& visit);
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace switchyard::tests::random_graphs
