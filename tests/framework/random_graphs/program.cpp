#include "framework/random_graphs/program.hpp"

#include <ostream>
#include <random>

namespace switchyard::tests::random_graphs {
namespace {

using Kind = Expression::Kind;

// Where a block stands, and so what it may hold.
struct Place {
  int in_scope = 1;
  int depth = 0;
  int derivatives = 0;
  int loops = 0;
  unsigned banned_traits = 0;
  bool is_guarded = false;
};

class Drawer {
 public:
  explicit Drawer(unsigned seed) : engine_(seed) {}

  Program draw() {
    Program program;
    program.is_wide = below(25) == 0;
    program.dtype = program.is_wide || below(3) > 0 ? float32 : float64;
    program.channels = program.is_wide ? 64 : std::array{2, 2, 2, 3, 3, 3, 5, 5, 5, 16}[below(10)];
    program.rows = program.is_wide ? 4 + 2 * below(3) : 1 + below(8);
    draw_batch(program);

    has_gradients_ = !program.is_wide && below(5) == 0;
    draws_left_ = below(8) == 0 ? 4 : 1;
    // It is not settled whether a value that only a gradient reads counts as used.
    Place top{.banned_traits = has_gradients_ ? has_effect : no_trait};
    if (program.dtype == float64) top.banned_traits |= needs_float32;
    if (program.is_wide) {
      program.block.push_back(wide_switch());
      ++top.in_scope;
    }
    for (Expression& e : block(top, 2 + below(program.is_wide ? 2 : 4)))
      program.block.push_back(std::move(e));
    if (has_gradients_ && below(2) == 0) {
      top.in_scope = static_cast<int>(program.block.size()) + 1;
      Expression penalty{.kind = Kind::gradient_penalty, .a = top.in_scope - 1};
      add_differentiated_block(penalty, top);
      program.block.push_back(std::move(penalty));
    }
    return program;
  }

 private:
  int below(int bound) { return static_cast<int>(engine_() % bound); }

  void draw_batch(Program& program) {
    const Shape shape{program.rows, steps * program.channels};
    // Odd multiples of 1/128, which are exact and on no step.
    std::vector<float> x(static_cast<std::size_t>(program.rows) * steps * program.channels);
    for (float& value : x) value = static_cast<float>(2 * below(256) - 255) / 128;
    program.x = floats(x, shape).astype(program.dtype);
    program.targets = noise(shape, below(1 << 30), program.dtype);
    program.row_routes.resize(program.rows);
    for (int route = 0; route < route_count; ++route) {
      // A narrow range leaves some branches with no rows.
      const int least = below(6) == 0 ? 1 : 0;
      const int range = below(6) == 0 ? 1 : 2 + below(3);
      for (auto& routes : program.row_routes) routes[route] = least + below(range);
      program.batch_routes[route] = below(3);
    }
    for (int row = 0; row < program.rows && program.is_wide; ++row)
      program.row_routes[row][0] = row % 2;
  }

  Expression wide_switch() {
    Expression e{.kind = Kind::switch_case, .per_row = true, .is_anchored = true};
    for (const char* name : {"tanh product", "sigmoid product"})
      e.blocks.push_back({{.generator = &generator_named(name), .weights = unshared_weights_++}});
    return e;
  }

  Block block(Place place, int length) {
    Block result;
    for (; length > 0; --length, ++place.in_scope) result.push_back(expression(place));
    return result;
  }

  Expression expression(const Place& place) {
    // The latest value is the likeliest operand, which keeps most of the graph alive.
    Expression e{.a = below(4) > 0 ? place.in_scope - 1 : below(place.in_scope),
                 .b = below(place.in_scope),
                 .weights = below(2),
                 .variant = below(8),
                 .route = below(route_count),
                 .per_row = below(4) > 0};
    // A conditional that is moved into a branch has fewer rows, and may then leave an earlier
    // effect unused. Either outcome is right, so such a one is kept in its place.
    const bool follows_effect = has_effects_;
    const int draws_before = draws_left_;
    // The oracle runs guarded work on all rows, so a branch in it could use an effect for rows that
    // never come there.
    const bool may_branch = place.depth < 3 && !(place.is_guarded && follows_effect);
    const int choice = may_branch ? below(16 + 10 * place.depth) : -1;
    if (choice >= 0 && choice < 4) {
      add_branches(e, place);
    } else if (choice == 4 || choice == 5) {
      add_guarded_block(e, place);
    } else if (choice >= 6 && choice < 11 && has_gradients_ && place.derivatives < 2 &&
               !place.is_guarded) {
      e.kind = Kind::gradient;
      add_differentiated_block(e, place);
    } else if ((choice == 11 || choice == 12) && place.loops < 2) {
      add_loop(e, place);
    } else {
      e.generator = &pick(generators(), place);
      if ((e.generator->traits & has_effect) != 0) e.weights = unshared_weights_++;
    }
    // Its branches would also draw for other positions.
    const bool draws_in_branches = choice >= 0 && choice < 4 && draws_left_ < draws_before;
    e.is_anchored = (follows_effect && !e.blocks.empty()) || draws_in_branches;
    return e;
  }

  void add_branches(Expression& e, Place place) {
    const bool may_recur = (place.banned_traits & (needs_float32 | has_no_second_derivative)) == 0;
    e.kind = std::array{Kind::switch_case, Kind::switch_layer, Kind::cond, Kind::case_of,
                        Kind::masked_switch}[below(may_recur ? 5 : 4)];
    const int count = e.kind == Kind::cond ? 2 : 2 + below(2);
    if (e.per_row && e.kind != Kind::masked_switch && below(6) == 0)
      e.rowless_branch = below(count);
    ++place.depth;
    // Draws here follow the positions among this branch's rows, which a guard around it changes.
    if (place.is_guarded) place.banned_traits |= is_random;
    for (int k = 0; k < count; ++k)
      e.blocks.push_back(block(place, k == e.rowless_branch ? 0 : below(3)));
  }

  void add_loop(Expression& e, Place place) {
    e.kind = std::array{Kind::while_loop, Kind::fori_loop, Kind::scan}[below(3)];
    e.per_row = below(3) > 0;
    ++place.depth;
    ++place.loops;
    place.in_scope += 2;
    // Each turn has draws of its own, which no unrolled graph shares.
    place.banned_traits |= is_random;
    e.blocks.push_back(block(place, 1 + below(3)));
  }

  void add_guarded_block(Expression& e, Place place) {
    e.kind = below(4) == 0 ? Kind::double_guard : Kind::guard;
    e.generator = &pick(partial_functions(), place);
    ++place.depth;
    ++place.in_scope;
    place.banned_traits |= mixes_rows;
    place.is_guarded = true;
    e.blocks.push_back(block(place, below(4)));
  }

  void add_differentiated_block(Expression& e, Place place) {
    ++place.in_scope;
    place.banned_traits |= has_no_second_derivative;
    ++place.derivatives;
    e.blocks.push_back(block(place, 1 + below(2)));
  }

  const Generator& pick(const std::vector<Generator>& table, const Place& place) {
    constexpr int highest_frequency = 8;
    const unsigned banned = place.banned_traits | (draws_left_ == 0 ? is_random : no_trait);
    while (true) {
      const Generator& generator = table[below(static_cast<int>(table.size()))];
      if ((generator.traits & banned) != 0 || below(highest_frequency) >= generator.frequency)
        continue;
      if ((generator.traits & is_random) != 0) --draws_left_;
      has_effects_ |= (generator.traits & has_effect) != 0;
      return generator;
    }
  }

  std::mt19937 engine_;
  bool has_gradients_ = false;
  bool has_effects_ = false;
  int draws_left_ = 0;
  int unshared_weights_ = 2;
};

void print(std::ostream& out, const Block& block, int in_scope, const std::string& indent) {
  constexpr std::array kinds{"",
                             "switch_case",
                             "SwitchCase",
                             "cond",
                             "case_of",
                             "masked switch",
                             "while_loop",
                             "fori_loop",
                             "scan",
                             "guard of ",
                             "double guard of ",
                             "gradient",
                             "gradient penalty"};
  for (const Expression& e : block) {
    out << indent << 'v' << in_scope << " = " << kinds[static_cast<int>(e.kind)]
        << (e.generator != nullptr ? e.generator->name : "") << "(v" << e.a << ", v" << e.b
        << "), weights " << e.weights << ", variant " << e.variant;
    if (e.kind != Kind::generated && e.kind < Kind::gradient)
      out << (e.per_row ? ", row route " : ", batch route ") << e.route;
    out << (e.is_anchored ? ", anchored\n" : "\n");
    for (int k = 0; k < std::ssize(e.blocks); ++k) {
      out << indent << "  block " << k << (k == e.rowless_branch ? ": without rows\n" : ":\n");
      print(out, e.blocks[k],
            in_scope + (e.is_loop()             ? 2
                        : e.kind >= Kind::guard ? 1
                                                : 0),
            indent + "    ");
    }
    ++in_scope;
  }
}

}  // namespace

Program draw_program(unsigned seed) { return Drawer(seed).draw(); }

void for_each_expression(const Block& block, const std::function<void(const Expression&)>& visit) {
  for (const Expression& e : block) {
    visit(e);
    for (const Block& inner : e.blocks) for_each_expression(inner, visit);
  }
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  out << to_string(program.dtype) << ", " << program.rows << " rows, " << program.channels
      << " channels\n";
  for (int route = 0; route < route_count; ++route) {
    out << "route " << route << ": " << program.batch_routes[route]
        << " for the batch, and for the rows";
    for (const auto& routes : program.row_routes) out << ' ' << routes[route];
    out << '\n';
  }
  print(out, program.block, 1, "");
  return out;
}

}  // namespace switchyard::tests::random_graphs
