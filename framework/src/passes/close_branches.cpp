#include <map>
#include <switchyard/ops/arrays.hpp>

#include "graph/bodies.hpp"
#include "graph/edit.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/random.hpp"
#include "passes/homes.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

// Builds one closed body. If its node splits rows, those of the body have their own symbol.
class Branch {
 public:
  Branch(BodyInputs& inputs, bool splits_rows, Body& body)
      : inputs_(inputs), index_(inputs.list()[0]), body_(body) {
    if (!splits_rows) return;
    outer_rows_ = dims_of(index_)[0];
    own_rows_ = new_row_symbol();
  }

  // What a tensor from outside is called in here.
  Tensor enter(const Tensor& outer) {
    if (is_global(node_of(outer))) return outer;
    const int place = inputs_.place_of(outer);
    Tensor& parameter = parameters_[place];
    if (parameter.defined()) return parameter;
    Type type = type_of(outer);
    const bool by_rows = has_outer_rows(outer);
    if (by_rows) type.shape[0] = own_rows_;
    body_.sources.push_back({place, by_rows});
    return parameter = body_.parameters.emplace_back(make_placeholder(type));
  }

  // For a parameter that changes from turn to turn, and starts from `outer`.
  Tensor enter_anew(const Tensor& written, Link source, const Tensor& outer) {
    Type type = type_of(written);
    if (source.by_rows) type.shape[0] = own_rows_;
    source.place = inputs_.place_of(outer);
    body_.sources.push_back(source);
    return body_.parameters.emplace_back(make_placeholder(type));
  }

  bool replaces_count(const Node& node, std::size_t input) const {
    return splits_rows() && takes_count_of(outer_rows_, node, input);
  }
  Tensor own_count() { return dim(enter(index_), 0); }

  // Copies a node that has moved in from outside.
  Tensors adopt(const Node& node, Tensors inputs) {
    if (!splits_rows() || !node.op->has(is_random) || !has_rows(node.output()))
      return clone_node(node, std::move(inputs));
    return draw_for_rows(node, std::move(inputs), row_numbers());
  }

  // Copies the branch as it was written.
  Tensors rebuild(const Body& written, const Tensors& arguments) {
    if (!splits_rows() || std::ranges::none_of(arguments, is_row_count))
      return replay(written, arguments);
    return cut(replay(written, arguments, std::bind_front(&Branch::copy_cutting, this)));
  }

 private:
  bool splits_rows() const { return own_rows_ != unknown_size; }
  bool has_outer_rows(const Tensor& x) const { return has_rows(x) && dims_of(x)[0] == outer_rows_; }
  bool has_own_rows(const Tensor& x) const { return has_rows(x) && dims_of(x)[0] == own_rows_; }

  // For each row of the branch, its position outside.
  Tensor row_numbers() {
    if (!row_numbers_.defined()) row_numbers_ = enter(ops::arange(dim(index_, 0)));
    return row_numbers_;
  }

  Tensors cut(Tensors tensors) {
    for (Tensor& x : tensors) {
      if (has_outer_rows(x)) x = ops::take(x, row_numbers(), 0);
    }
    return tensors;
  }

  // With a count from outside, a branch can make a tensor that has all the rows. It stays whole
  // until it meets the branch's rows, and is then cut to them, as a captured one would be.
  Tensors copy_cutting(const Node& node, Tensors inputs) {
    const Rewrite cutting = std::bind_front(&Branch::copy_cutting, this);
    const bool meets = std::ranges::any_of(inputs, std::bind_front(&Branch::has_own_rows, this));
    if (meets && node.op->bodies != nullptr) {
      const BodyRules& rules = *node.op->bodies;
      return rules.remake(node, rules.splits_rows(node) || rules.repeats ? cut(inputs) : inputs,
                          [&](const Body& body, const Tensors& arguments) {
                            return cut(replay(body, arguments, cutting));
                          });
    }
    if (meets && runs_on_some_rows(node, outer_rows_)) {
      inputs = cut(std::move(inputs));
      for (std::size_t i = node.op->first_extent; i < inputs.size(); ++i) {
        if (type_of(inputs[i]).symbol == outer_rows_) inputs[i] = own_count();
      }
    }
    return clone_node(node, std::move(inputs), cutting);
  }

  BodyInputs& inputs_;
  Tensor index_;
  Body& body_;
  Index outer_rows_ = unknown_size, own_rows_ = unknown_size;
  std::map<int, Tensor> parameters_;  // By the place of the input.
  Tensor row_numbers_;
};

// In a chain, each conditional moves into the next. Without a bound, the chain would nest as deep
// as it is long, taking quadratic time and a stack to match.
constexpr int deepest_sinking = 8;

// `depth` counts the enclosing branches that a conditional has moved into.
Function closed_at(int depth, const Function& function, Sinking sinking);

class Closer {
 public:
  Closer(const Ordering& ordering, Sinking sinking, int depth)
      : ordering_(ordering),
        sinking_(sinking),
        depth_(depth),
        homes_(find_homes(ordering, depth < deepest_sinking ? sinking : Sinking::no_conditionals)),
        copies_(ordering.function().parameters),
        is_inside_(ordering.tensor_count()) {
    copies_.resize(ordering.tensor_count());
  }

  Function run() {
    for (std::size_t i = 0; i < ordering_.size(); ++i) {
      const Node& node = *ordering_.nodes()[i];
      if (homes_[i].is_branch()) movers_[{homes_[i].owner, homes_[i].branch}].push_back(i);
      if (homes_[i].owner != Home::function) continue;
      const OriginScope scope(node.origin);
      record(i,
             node.bodies.empty() ? on_inputs(node, pick(copies_, ordering_.inputs(i))) : close(i));
    }
    return {ordering_.function().parameters, pick(copies_, ordering_.results())};
  }

 private:
  void record(std::size_t position, const Tensors& outputs) {
    std::ranges::copy(outputs, copies_.begin() + ordering_.first_output(position));
    std::fill_n(is_inside_.begin() + ordering_.first_output(position), outputs.size(),
                homes_[position].is_branch());
  }

  Tensor seen_from(Branch& branch, int tensor) const {
    return is_inside_[tensor] ? copies_[tensor] : branch.enter(copies_[tensor]);
  }

  void move_into(Branch& branch, std::size_t position) {
    const Node& node = *ordering_.nodes()[position];
    const OriginScope scope(node.origin);
    Tensors inputs;
    for (const int tensor : ordering_.inputs(position)) {
      inputs.push_back(branch.replaces_count(node, inputs.size()) ? branch.own_count()
                                                                  : seen_from(branch, tensor));
    }
    record(position, branch.adopt(node, std::move(inputs)));
  }

  Tensors close(std::size_t position) {
    const Node& node = *ordering_.nodes()[position];
    const std::span<const int> operands = ordering_.inputs(position);
    BodyInputs inputs(copies_[operands[0]]);
    const BodyRules& rules = *node.op->bodies;
    for (int i = 1; i < rules.own_inputs; ++i) inputs.place_of(copies_[operands[i]]);
    std::vector<Body> bodies;
    for (const Body& written : node.bodies) {
      const auto movers =
          movers_.extract({static_cast<int>(position), static_cast<int>(bodies.size())});
      Body& body = bodies.emplace_back(Body{{}, {}, written.targets, written.fault});
      if (!written.fault.empty()) continue;
      Branch branch(inputs, rules.splits_rows(node), body);
      bool took_a_conditional = false;
      if (movers) {
        for (const std::size_t mover : movers.mapped()) {
          move_into(branch, mover);
          took_a_conditional |= !ordering_.nodes()[mover]->bodies.empty();
        }
      }
      Tensors arguments;
      for (const Link& source : written.sources) {
        const int outer = operands[source.place];
        arguments.push_back(
            source.turns == Link::Turns::alike
                ? seen_from(branch, outer)
                : branch.enter_anew(written.parameters[arguments.size()], source, copies_[outer]));
      }
      body.results = branch.rebuild(written, arguments);
      body.results = closed_at(depth_ + (took_a_conditional ? 1 : 0), body, sinking_).results;
    }
    const std::shared_ptr<Node> closed = new_node(*node.op, inputs.list());
    closed->attributes = node.attributes;
    closed->types = node.types;
    closed->bodies = std::move(bodies);
    closed->origin = node.origin;
    return closed->outputs();
  }

  const Ordering& ordering_;
  Sinking sinking_;
  int depth_;
  std::vector<Home> homes_;
  Tensors copies_;               // For each tensor.
  std::vector<bool> is_inside_;  // For each tensor: whether its copy is in a branch.
  std::map<std::pair<int, int>, std::vector<std::size_t>> movers_;  // For each home.
};

Function closed_at(int depth, const Function& function, Sinking sinking) {
  const Ordering ordering(function);
  const auto has_bodies = [](const Node* node) { return !node->bodies.empty(); };
  return std::ranges::any_of(ordering.nodes(), has_bodies) ? Closer(ordering, sinking, depth).run()
                                                           : function;
}

}  // namespace

Function close_branches(const Function& function, Sinking sinking) {
  return closed_at(0, function, sinking);
}

}  // namespace switchyard::detail
