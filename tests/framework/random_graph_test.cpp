// Random graphs with nested conditionals of both modes, captures and shared weights, against a
// plain evaluation of one row at a time. SWITCHYARD_GRAPHS sets how many.
#include <array>
#include <cstdlib>
#include <random>
#include <set>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

constexpr int width = 2;
constexpr int rows = 6;
constexpr int weight_count = 6;
constexpr int index_count = 3;  // Of each mode.

// A value refers to earlier ones by their position among those in scope, so branches capture.
struct Expression;
using Program = std::vector<Expression>;
struct Expression {
  enum Kind : std::uint8_t {
    dense,
    sum,
    product,
    bias,
    weight_row,
    row_switch,
    batch_switch,
    row_cond
  };
  Kind kind;
  int a, b, weight, index;
  std::vector<Program> branches{};  // The last of a switch is its default.
};

Program random_program(std::mt19937& engine, int in_scope, int depth) {
  const auto below = [&](int bound) { return static_cast<int>(engine() % bound); };
  Program program;
  for (int left = depth == 0 ? 3 + below(4) : below(3); left > 0; --left, ++in_scope) {
    const auto kind = static_cast<Expression::Kind>(below(depth < 3 ? 8 : 5));
    // The latest value is the likeliest operand, which keeps most of the graph alive.
    Expression e{kind, below(3) > 0 ? in_scope - 1 : below(in_scope), below(in_scope),
                 below(weight_count), below(index_count)};
    const int branches = kind == Expression::row_cond     ? 2
                         : kind >= Expression::row_switch ? 2 + below(2)
                                                          : 0;
    for (int k = 0; k < branches; ++k)
      e.branches.push_back(random_program(engine, in_scope, depth + 1));
    program.push_back(std::move(e));
  }
  return program;
}

struct Data {
  std::vector<double> x, y;
  std::vector<std::vector<double>> weights;  // Each width x width.
  std::vector<std::vector<int>> row_indices;
  std::vector<int> batch_indices;
};

// The plain evaluation. It notes which weights each value depends on.
class RowEvaluator {
 public:
  struct Value {
    std::array<double, width> v{};
    std::set<int> weights{};
  };

  RowEvaluator(const Data& data, int row) : data_(data), row_(row) {}

  Value run(const Program& program, std::vector<Value> scope) const {
    for (const Expression& e : program) scope.push_back(evaluate(e, scope));
    return scope.back();
  }

 private:
  Value evaluate(const Expression& e, const std::vector<Value>& scope) const {
    if (!e.branches.empty()) {
      const int index = e.kind == Expression::batch_switch ? data_.batch_indices[e.index]
                                                           : data_.row_indices[e.index][row_];
      const int last = static_cast<int>(e.branches.size()) - 1;
      return run(
          e.branches[e.kind == Expression::row_cond ? (index > 0 ? 0 : 1) : std::min(index, last)],
          scope);
    }
    const Value& a = scope[e.a];
    const Value& b = scope[e.b];
    const std::vector<double>& w = data_.weights[e.weight];
    Value out;
    if (e.kind != Expression::weight_row) out.weights = a.weights;
    if (e.kind == Expression::sum || e.kind == Expression::product) {
      out.weights.insert(b.weights.begin(), b.weights.end());
    } else {
      out.weights.insert(e.weight);
    }
    for (int j = 0; j < width; ++j) {
      const std::array by_kind{std::tanh(a.v[0] * w[j] + a.v[1] * w[width + j]), a.v[j] + b.v[j],
                               a.v[j] * std::sin(b.v[j]), a.v[j] + w[j], w[width + j]};
      out.v[j] = by_kind[e.kind];
    }
    return out;
  }

  const Data& data_;
  int row_;
};

struct Plain {
  std::vector<double> outputs;
  double loss = 0;
  std::set<int> used;
};

Plain evaluate_plainly(const Program& program, const Data& data) {
  Plain plain;
  for (int row = 0; row < rows; ++row) {
    const auto result =
        RowEvaluator(data, row).run(program, {{{data.x[row * width], data.x[row * width + 1]}}});
    plain.used.insert(result.weights.begin(), result.weights.end());
    for (const double value : result.v) {
      plain.loss += std::pow(value - data.y[plain.outputs.size()], 2) / (rows * width);
      plain.outputs.push_back(value);
    }
  }
  return plain;
}

class Graph {
 public:
  Graph(const Program& program, const Data& data) {
    inputs_.push_back(Input({.shape = {width}, .dtype = float64}));
    feed.push_back(Array::from(data.x, {rows, width}));
    for (int i = 0; i < index_count; ++i) {
      inputs_.insert(inputs_.end(), {row_index("row" + std::to_string(i)),
                                     batch_index("batch" + std::to_string(i))});
      feed.insert(feed.end(), {ints(data.row_indices[i]), ints({data.batch_indices[i]})});
    }
    for (const std::vector<double>& values : data.weights)
      weights.emplace_back(Array::from(values, {width, width}));
    model = Model(inputs_, with_rows(build(program, {inputs_[0]})));
    model.compile({.loss = "mse"});
  }

  std::vector<Variable> weights;
  std::vector<Array> feed;
  Model model;

 private:
  Tensor with_rows(const Tensor& t) const {
    return t.rank() == 2 ? t : ops::zeros_like(inputs_[0]) + t;
  }

  Tensor build(const Program& program, Tensors scope) const {
    for (const Expression& e : program) scope.push_back(build(e, scope));
    return scope.back();
  }

  Tensor build(const Expression& e, const Tensors& scope) const {
    const Tensor& w = weights[e.weight];
    std::vector<Callable> branches;
    for (const Program& branch : e.branches) {
      // A per-row switch repeats a result without rows by itself.
      branches.emplace_back([&] {
        return e.kind == Expression::batch_switch ? with_rows(build(branch, scope))
                                                  : build(branch, scope);
      });
    }
    switch (e.kind) {
      case Expression::dense: return ops::tanh(ops::matmul(scope[e.a], w));
      case Expression::sum: return scope[e.a] + scope[e.b];
      case Expression::product: return scope[e.a] * ops::sin(scope[e.b]);
      case Expression::bias: return scope[e.a] + w[0];
      case Expression::weight_row: return w[1];
      case Expression::row_cond:
        return ops::cond(inputs_[1 + 2 * e.index] > 0, branches[0], branches[1]);
      default:
        std::vector<Branch> keyed;
        for (int k = 0; k + 1 < std::ssize(branches); ++k) keyed.emplace_back(k, branches[k]);
        return ops::switch_case(
            inputs_[1 + 2 * e.index + (e.kind == Expression::batch_switch ? 1 : 0)], keyed,
            branches.back());
    }
  }

  Tensors inputs_;
};

Data random_data(unsigned seed) {
  Data data{
      values_of(noise({rows * width}, seed)), values_of(noise({rows * width}, ~seed)), {}, {}, {}};
  for (unsigned i = 0; i < weight_count; ++i)
    data.weights.push_back(values_of(noise({width * width}, seed * 16 + i + 1)));
  for (unsigned i = 0; i < index_count; ++i) {
    // A low bound leaves some branches with no rows.
    const Array drawn = labels({rows + 1}, 1 + static_cast<int>((seed + i) % 4), seed * 16 + i);
    data.row_indices.emplace_back(drawn.values<int>().begin(), drawn.values<int>().end() - 1);
    data.batch_indices.push_back(drawn.values<int>().back());
  }
  return data;
}

// Whether a weight must, may or must not have a gradient. Presence is decided for whole tensors, so
// one whose rows were all dropped by a later per-row choice may have a gradient of zeros. It must
// be absent if no row's own route can reach it, with every per-row value counted for all rows.
std::set<int> reachable_weights(const Program& program, const Data& data,
                                const std::vector<int>& active, std::vector<std::set<int>> scope) {
  for (const Expression& e : program) {
    std::set<int> reached;
    for (int k = 0; k < std::ssize(e.branches); ++k) {
      std::vector<int> taken;
      for (const int row : active) {
        const int index = e.kind == Expression::batch_switch ? data.batch_indices[e.index]
                                                             : data.row_indices[e.index][row];
        const int chosen = e.kind == Expression::row_cond
                               ? (index > 0 ? 0 : 1)
                               : std::min<int>(index, static_cast<int>(e.branches.size()) - 1);
        if (chosen == k) taken.push_back(row);
      }
      if (!taken.empty()) reached.merge(reachable_weights(e.branches[k], data, taken, scope));
    }
    if (e.branches.empty()) {
      if (e.kind != Expression::weight_row) reached = scope[e.a];
      reached.merge(e.kind == Expression::sum || e.kind == Expression::product
                        ? std::set(scope[e.b])
                        : std::set{e.weight});
    }
    scope.push_back(reached);
  }
  return scope.back();
}

// Returns the number of weights that were rightly absent.
int check_graph(const Program& program, Data data) {
  const Graph graph(program, data);
  const Plain plain = evaluate_plainly(program, data);
  EXPECT_TRUE(
      near(graph.model.predict(graph.feed), Array::from(plain.outputs, {rows, width}), 1e-12));
  const Gradients gradients = graph.model.gradients(graph.feed, Array::from(data.y, {rows, width}));
  const std::set<int> reachable = reachable_weights(program, data, {0, 1, 2, 3, 4, 5}, {{}});
  int absent = 0;
  for (int w = 0; w < weight_count; ++w) {
    const bool is_present = gradients.contains(graph.weights[w]);
    EXPECT_TRUE(is_present ? reachable.contains(w) : !plain.used.contains(w))
        << "weight " << w << " present: " << is_present;
    absent += is_present ? 0 : 1;
    for (int i = 0; i < width * width && is_present; ++i) {
      constexpr double step = 1e-6;
      const double original = std::exchange(data.weights[w][i], data.weights[w][i] + step);
      const double above = evaluate_plainly(program, data).loss;
      data.weights[w][i] = original - step;
      const double slope = (above - evaluate_plainly(program, data).loss) / (2 * step);
      data.weights[w][i] = original;
      EXPECT_NEAR(gradients.at(graph.weights[w]).values<double>()[i], slope,
                  1e-6 * (1 + std::abs(slope) + plain.loss))
          << "weight " << w;
    }
  }
  return absent;
}

TEST(RandomGraphs, MatchARowByRowEvaluation) {
  const char* asked = std::getenv("SWITCHYARD_GRAPHS");
  const unsigned count = asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 500;
  int absent = 0;
  for (unsigned seed = 1; seed <= count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 engine(seed);
    const Program program = random_program(engine, 1, 0);
    absent += check_graph(program, random_data(seed));
    on_reference_path([&] { check_graph(program, random_data(seed)); });
  }
  EXPECT_GT(absent, 0);
}

}  // namespace
}  // namespace switchyard::tests
