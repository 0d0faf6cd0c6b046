#include "framework/random_graphs/graphs.hpp"

#include <numeric>
#include <switchyard/layers/recurrent.hpp>

namespace switchyard::tests::random_graphs {
namespace {

using Kind = Expression::Kind;

struct Scope {
  Tensors values;
  Tensor data;
  // Only the oracle tracks these: which of the batch's rows the values have.
  std::vector<int> rows;
  bool is_in_row_branch = false;

  Scope with(const Tensor& value) const {
    Scope wider = *this;
    wider.values.push_back(value);
    return wider;
  }
};

int second_route(const Expression& e) {
  return e.kind == Kind::double_guard ? (e.route + 1) % route_count : e.route;
}

// All that the two graphs have in common.
class Builder {
 public:
  Builder(const Program& program, Parts& parts) : program_(program), parts_(parts) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  // The weight in front gets the gradient of every path, and the one behind always has a gradient.
  Tensor output_for(const Tensor& x, const std::vector<int>& rows = {}) const {
    const Scope scope{{x + parts_.weight("first", {parts_.width}) * 0.3}, x, rows};
    return value_of(program_.block, scope) + parts_.weight("last", {parts_.width});
  }

 protected:
  // The results of the chosen branches.
  virtual Tensors choose(const Expression& e, const Scope& scope) const = 0;
  // For a masked switch, whose result is `sequence`.
  virtual Tensor read(const Layer& reader, const Tensor& sequence, const Expression& e,
                      const Scope& scope) const = 0;
  // `operand` is positive.
  virtual Tensor guard(const Expression& e, const Tensor& operand, const Scope& scope) const = 0;
  // The variables after all turns.
  virtual Tensors loop(const Expression& e, const Tensors& first, const Scope& scope) const = 0;

  // The second variable is passed on, swapped in, overwritten or made from itself. A scan adds a
  // slice of `b`, and stacks the first variable, which `loop` sums into a third.
  Tensors turn(const Expression& e, const Tensors& now, const Tensor& slice,
               const Scope& scope) const {
    const Tensor fed = slice.defined() ? now[0] * 0.5 + mixed(e, slice, scope) : now[0];
    const Tensor value = ops::tanh(value_of(e.blocks[0], scope.with(now[1]).with(fed)));
    const std::array seconds{now[1], now[0], ops::sin(value), ops::cos(now[1])};
    return {now[0] * 0.3 + value * 0.7, seconds[e.variant % 4]};
  }

  // As (rows, most_turns, width).
  static Tensor scanned(const Expression& e, const Scope& scope) {
    const Tensor& b = scope.values[e.b];
    return ops::stack({b, ops::sin(b), ops::cos(b)}, 1);
  }

  // Turn `t` of a loop that is written out.
  Tensors written_turn(const Expression& e, int t, const Tensors& now, const Scope& scope) const {
    if (e.kind != Kind::scan) return turn(e, now, {}, scope);
    Tensors next = turn(e, now, ops::take(scanned(e, scope), t, 1), scope);
    next.push_back(now[2] + next[0] * (t + 1));
    return next;
  }

  Operands operands(const Expression& e, const Scope& scope) const {
    const std::string name = e.generator != nullptr ? e.generator->name : "conditional";
    return {.a = scope.values[e.a],
            .b = scope.values[e.b],
            .data = scope.data,
            .parts = parts_,
            .key = name + " " + std::to_string(e.weights),
            .variant = e.variant,
            .is_for_oracle = !scope.rows.empty(),
            .row_share = scope.rows.empty() ? 1
                                            : static_cast<float>(scope.rows.size()) /
                                                  static_cast<float>(program_.rows),
            .is_lone_row_of_branch = scope.is_in_row_branch && scope.rows.size() == 1};
  }

  // Every branch has two results. The second is not always used.
  Tensors branch(const Expression& e, int k, const Scope& scope) const {
    const Operands o = operands(e, scope);
    if (k == e.rowless_branch) return {o.vector(), o.b};
    const Tensor value = value_of(e.blocks[k], scope);
    if (e.kind != Kind::masked_switch) return {value, k % 2 == 0 ? o.a : ops::sin(value)};
    return {k % 2 == 0 ? o.masked(value) : o.sequence(value), o.a};
  }

  Tensor guarded_work(const Expression& e, const Tensor& operand, const Scope& scope) const {
    Operands o = operands(e, scope);
    o.a = operand;
    return value_of(e.blocks[0], scope.with(e.generator->build(o)));
  }

  const Program& program_;
  Parts& parts_;

 private:
  // A product that needs no variable.
  Tensor mixed(const Expression& e, const Tensor& slice, const Scope& scope) const {
    return ops::tanh(ops::matmul(slice, operands(e, scope).matrix(parts_.width))) * 0.5;
  }

  Tensor value_of(const Block& block, Scope scope) const {
    Tensors anchored;
    for (const Expression& e : block) {
      scope.values.push_back(value_of(e, scope));
      if (e.is_anchored) anchored.push_back(scope.values.back());
    }
    Tensor value = scope.values.back();
    for (const Tensor& term : anchored) value = value * 0.75 + term * 0.25;
    return value;
  }

  Tensor value_of(const Expression& e, const Scope& scope) const {
    const Operands o = operands(e, scope);
    if (e.kind == Kind::generated) return e.generator->build(o);
    if (e.kind == Kind::guard || e.kind == Kind::double_guard)
      return guard(e, ops::tanh(o.a) + 1.5, scope);
    if (e.kind == Kind::gradient || e.kind == Kind::gradient_penalty) {
      const Tensor point = ops::sin(o.a);
      const Tensor slope =
          ops::gradients(ops::sin(value_of(e.blocks[0], scope.with(point))), {point})[0];
      if (e.kind == Kind::gradient) return ops::tanh(slope * 0.5);
      return with_added_loss(o.a, ops::mean(ops::square(slope)));
    }
    if (e.is_loop()) {
      Tensors first{o.a, o.b};
      if (e.kind == Kind::scan) first.push_back(ops::zeros_like(o.a));
      const Tensors last = loop(e, first, scope);
      const Tensor value = e.kind == Kind::scan ? last[0] * 0.7 + last[2] * 0.1 : last[0];
      return e.variant < 4 ? value : value * ops::cos(last[1]);
    }
    const Tensors results = choose(e, scope);
    if (e.kind != Kind::masked_switch)
      return e.variant < 4 ? results[0] : results[0] * ops::cos(results[1]);
    const Layer reader = o.layer([&] { return GRU(parts_.channels, {.return_sequences = true}); });
    return o.flat(read(reader, results[0], e, scope));
  }
};

class WithConditionals : public Builder {
 public:
  WithConditionals(const Program& program, Parts& parts, Tensor row_routes, Tensor batch_routes,
                   Loops loops)
      : Builder(program, parts),
        row_routes_(std::move(row_routes)),
        batch_routes_(std::move(batch_routes)),
        loops_(loops) {}

 private:
  Tensor route(const Expression& e, int which) const {
    return e.per_row ? ops::take(row_routes_, which, 1) : batch_routes_[which];
  }

  Tensors choose(const Expression& e, const Scope& scope) const override {
    const Tensor index = route(e, e.route);
    const int last = static_cast<int>(e.blocks.size()) - 1;
    const auto body = [&](int k) -> Callable { return [&, k] { return branch(e, k, scope); }; };
    if (e.kind == Kind::cond) return ops::multi::cond(index == 0, body(0), body(1));
    std::vector<ops::Case> cases;
    std::vector<Branch> keyed;
    for (int k = 0; k < last; ++k) {
      cases.push_back({index <= k, body(k)});
      keyed.emplace_back(k, body(k));
    }
    if (e.kind == Kind::case_of) return ops::multi::case_of(cases, body(last));
    if (e.kind == Kind::switch_layer)
      return SwitchCase(keyed, {.default_branch = body(last)}).call({index});
    return ops::multi::switch_case(index, keyed, body(last));
  }

  Tensor read(const Layer& reader, const Tensor& sequence, const Expression& /*e*/,
              const Scope& /*scope*/) const override {
    return reader(sequence);
  }

  Tensor guard(const Expression& e, const Tensor& operand, const Scope& scope) const override {
    const Tensor first = route(e, e.route) > 0;
    const Tensor second = route(e, second_route(e)) > 0;
    const Tensor h = ops::where(ops::expand_dims(first & second, -1), operand, -operand);
    const Tensor work = guarded_work(e, h, scope);
    const auto use = [&] { return work + h * 0.1; };
    const auto avoid = [&] { return h * 0.5; };
    if (e.kind == Kind::double_guard)
      return ops::cond(
          first, [&] { return ops::cond(second, use, avoid); }, avoid);
    return ops::cond(e.per_row ? ops::min(h, 1) > 0 : first, use, avoid);
  }

  // A scan for the batch takes all its steps.
  Tensor turns_of(const Expression& e) const {
    return e.kind == Kind::scan && !e.per_row ? ops::constant(Array(most_turns))
                                              : ops::minimum(route(e, e.route), most_turns);
  }

  Tensors unrolled(const Expression& e, int t, const Tensors& now, const Scope& scope) const {
    if (t == most_turns) return now;
    return ops::multi::cond(
        turns_of(e) > t, [&] { return unrolled(e, t + 1, written_turn(e, t, now, scope), scope); },
        [&] { return now; });
  }

  Tensors loop(const Expression& e, const Tensors& first, const Scope& scope) const override {
    if (loops_ == Loops::unrolled) return unrolled(e, 0, first, scope);
    if (e.kind == Kind::fori_loop) {
      return ops::fori_loop(
          0, turns_of(e),
          [&](Tensor, Tensor u, Tensor v) {
            return turn(e, {u, v}, {}, scope);
          },
          first);
    }
    if (e.kind == Kind::while_loop) {
      const auto body = [&](Tensor u, Tensor v, Tensor left) {
        Tensors next = turn(e, {u, v}, {}, scope);
        next.push_back(left - 1);
        return next;
      };
      return ops::while_loop([](Tensor, Tensor, Tensor left) { return left > 0; }, body,
                             {first[0], first[1], route(e, e.route)},
                             {.maximum_iterations = most_turns});
    }
    const auto step = [&](Tensor u, Tensor v, Tensor slice) {
      const Tensors next = turn(e, {u, v}, slice, scope);
      return Tensors{next[0], next[1], next[0]};
    };
    const auto [last, stacked] =
        ops::scan(step, {first[0], first[1]}, {scanned(e, scope)},
                  {.axis = 1, .row_lengths = e.per_row ? turns_of(e) : Tensor()});
    const Tensor factors = ops::cast(ops::arange(most_turns) + 1, parts_.dtype);
    return {last[0], last[1], ops::sum(stacked[0] * ops::expand_dims(factors, 1), 1)};
  }

  Tensor row_routes_, batch_routes_;
  Loops loops_;
};

class WithoutConditionals : public Builder {
 public:
  using Builder::Builder;

 private:
  int route(const Expression& e, int which, int row) const {
    return e.per_row ? program_.row_routes[row][which] : program_.batch_routes[which];
  }
  int branch_of(const Expression& e, int row) const {
    return std::min(route(e, e.route, row), static_cast<int>(e.blocks.size()) - 1);
  }

  static Tensor rows_at(const Tensor& x, const std::vector<int>& positions) {
    return ops::take(x, ops::constant(ints(positions)), 0);
  }

  static Scope part_of(const Scope& scope, const std::vector<int>& positions) {
    Scope part{{}, rows_at(scope.data, positions), {}, true};
    for (const int i : positions) part.rows.push_back(scope.rows[i]);
    for (const Tensor& value : scope.values) part.values.push_back(rows_at(value, positions));
    return part;
  }

  // As (rows, 1).
  static Tensor rows_where(const Scope& scope, const std::function<bool(int row)>& holds) {
    std::vector<int> flags;
    for (const int row : scope.rows) flags.push_back(holds(row) ? 1 : 0);
    return ops::constant(ints(flags, {flags.size(), 1})) > 0;
  }

  Tensors choose(const Expression& e, const Scope& scope) const override {
    if (!e.per_row) return branch(e, branch_of(e, 0), scope);
    std::array<Tensors, 2> pieces;
    std::vector<int> places(scope.rows.size());  // Of each row, among those of all the pieces.
    for (int k = 0, next = 0; k < std::ssize(e.blocks); ++k) {
      std::vector<int> positions;
      for (int i = 0; i < std::ssize(scope.rows); ++i) {
        if (branch_of(e, scope.rows[i]) != k) continue;
        positions.push_back(i);
        places[i] = next++;
      }
      if (positions.empty()) continue;
      Tensors results = branch(e, k, part_of(scope, positions));
      if (k == e.rowless_branch)
        results[0] = ops::broadcast_to(results[0], {positions.size(), parts_.width});
      for (int i = 0; i < 2; ++i) pieces[i].push_back(results[i]);
    }
    return {rows_at(ops::concatenate(pieces[0]), places),
            rows_at(ops::concatenate(pieces[1]), places)};
  }

  Tensors loop(const Expression& e, const Tensors& first, const Scope& scope) const override {
    return turns_from(e, 0, first, scope);
  }

  Tensors turns_from(const Expression& e, int t, Tensors now, const Scope& scope) const {
    std::vector<int> done, going;
    for (int i = 0; i < std::ssize(scope.rows); ++i) {
      const bool goes =
          route(e, e.route, scope.rows[i]) > t || (e.kind == Kind::scan && !e.per_row);
      (goes && t < most_turns ? going : done).push_back(i);
    }
    if (going.empty()) return now;
    const Scope inner = e.per_row ? part_of(scope, going) : scope;
    Tensors next;
    for (const Tensor& value : now) next.push_back(e.per_row ? rows_at(value, going) : value);
    next = turns_from(e, t + 1, written_turn(e, t, next, inner), inner);
    if (done.empty()) return next;
    std::vector<int> places(scope.rows.size());
    for (int i = 0; i < std::ssize(places); ++i)
      places[i < std::ssize(done) ? done[i] : going[i - done.size()]] = i;
    for (std::size_t i = 0; i < now.size(); ++i)
      now[i] = rows_at(ops::concatenate({rows_at(now[i], done), next[i]}), places);
    return now;
  }

  Tensor read(const Layer& reader, const Tensor& sequence, const Expression& e,
              const Scope& scope) const override {
    const Tensor has_no_mask =
        rows_where(scope, [&](int row) { return branch_of(e, row) % 2 == 1; });
    return reader(sequence, {.mask = operands(e, scope).kept_steps() | has_no_mask});
  }

  Tensor guard(const Expression& e, const Tensor& operand, const Scope& scope) const override {
    const auto is_in_range = [&](int row) {
      return route(e, e.route, row) > 0 && route(e, second_route(e), row) > 0;
    };
    if (std::ranges::none_of(scope.rows, is_in_range)) return operand * -0.5;
    return ops::where(rows_where(scope, is_in_range),
                      guarded_work(e, operand, scope) + operand * 0.1, operand * -0.5);
  }
};

// For turns that are written out. Within one layer their statistics are updated in the order of a
// loop's, and not by Keras's depths.
Tensor in_one_layer(const Builder& builder, const Tensor& x, const std::vector<int>& rows = {}) {
  return Lambda([&](Tensor given) { return builder.output_for(given, rows); })(x);
}

}  // namespace

Graph graph_with_conditionals(const Program& program, Parts& parts, Loops loops) {
  const Tensors inputs{Input({.shape = {parts.width}, .dtype = program.dtype}),
                       Input({.shape = {route_count}, .dtype = int32}),
                       Input({.batch_shape = {route_count}, .dtype = int32})};
  std::vector<int> row_routes;
  for (const auto& routes : program.row_routes)
    row_routes.insert(row_routes.end(), routes.begin(), routes.end());
  const WithConditionals builder(program, parts, inputs[1], inputs[2], loops);
  return {
      inputs,
      loops == Loops::unrolled ? in_one_layer(builder, inputs[0]) : builder.output_for(inputs[0]),
      {program.x, ints(row_routes, {program.rows, route_count}),
       ints({program.batch_routes.begin(), program.batch_routes.end()})}};
}

Graph graph_without_conditionals(const Program& program, Parts& parts) {
  const Tensor x = Input({.batch_shape = {program.rows, parts.width}, .dtype = program.dtype});
  std::vector<int> rows(program.rows);
  std::iota(rows.begin(), rows.end(), 0);
  return {{x}, in_one_layer(WithoutConditionals(program, parts), x, rows), {program.x}};
}

}  // namespace switchyard::tests::random_graphs
