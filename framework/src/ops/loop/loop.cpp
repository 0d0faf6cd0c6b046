#include "ops/loop/loop.hpp"

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/reversal.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

using Turns = Link::Turns;
using TurnBuilder = std::function<Tensors(const Tensors&)>;

class LoopMaker {
 public:
  LoopMaker(const LoopSpec& spec, Tensor limit, Tensors operands)
      : spec_(spec), limit_(std::move(limit)), operands_(std::move(operands)) {
    checking_shapes([&] { check_operands(); });
  }

  Tensors make(const TurnBuilder& build) {
    Body body = trace_turn(build);
    while (gives_rows_to_variables(body)) body = trace_turn(build);
    BodyInputs inputs(operands_[0]);
    inputs.place_of(limit_);
    for (std::size_t i = 0; i < body.parameters.size(); ++i) {
      const bool is_operand = i < operands_.size();
      const Tensor& source = is_operand ? operands_[i] : body.parameters[i];
      body.sources.push_back({.place = inputs.place_of(source),
                              .by_rows = is_cut(source),
                              .turns = is_operand ? turns_of(i) : Turns::alike});
    }
    const auto node = new_node(loop_op, inputs.list());
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      body.targets.push_back({.place = static_cast<int>(i),
                              .by_rows = is_variable(i) ? body.sources[i].by_rows : spec_.per_row,
                              .turns = turns_of(i)});
      node->types.push_back(checking_shapes([&] { return output_type(i, body.results[i]); }));
    }
    node->attributes = spec_;
    node->bodies.push_back(std::move(body));
    return node->outputs();
  }

 private:
  bool is_variable(std::size_t i) const { return std::cmp_less(i, spec_.variables); }
  Turns turns_of(std::size_t i) const { return is_variable(i) ? Turns::carried : Turns::sliced; }
  bool is_cut(const Tensor& x) const {
    return spec_.per_row && is_gathered(dims_of(x), dims_of(operands_[0]));
  }
  Index length() const {
    const auto& known = node_of(limit_).known;
    return known ? std::max<Index>(known->astype(int64).item<Index>(), 0) : type_of(limit_).symbol;
  }

  void check_operands() const {
    require(spec_.variables > 0 && spec_.variables <= std::ssize(operands_),
            "cannot have {} variables", spec_.variables);
    const Tensor& predicate = operands_[0];
    require(predicate.dtype() == boolean, "a predicate must be bool, got {}", predicate.dtype());
    require(chooses_per_row(dims_of(predicate)) == spec_.per_row,
            "was traced to go on for each {}, but this predicate has shape {}",
            spec_.per_row ? "row" : "batch", dims_of(predicate));
    require(is_integer(limit_.dtype()) && dims_of(limit_).rank() == 0,
            "the number of turns must be an integer scalar, got {} of shape {}", limit_.dtype(),
            dims_of(limit_));
    require(spec_.axis >= 0, "the axis cannot be negative, got {}", spec_.axis);
    for (std::size_t i = spec_.variables; i < operands_.size(); ++i) {
      const Dims& shape = dims_of(operands_[i]);
      require(spec_.axis < shape.rank() && (spec_.axis > 0 || !spec_.per_row),
              "sequence {}, of shape {}, has no steps on axis {}", i - spec_.variables, shape,
              spec_.axis);
      require(compatible(shape[shape.axis(spec_.axis)], length()),
              "sequence {}, of shape {}, does not have {} steps on axis {}", i - spec_.variables,
              shape, length(), spec_.axis);
    }
  }

  Body trace_turn(const TurnBuilder& build) const {
    Tensors own;
    Function traced = trace({}, [&] {
      // They are made in here, so that nothing which is measured on them is placed outside.
      for (const Tensor& operand : operands_) {
        const Dims& shape = dims_of(operand);
        own.push_back(make_placeholder(
            {operand.dtype(),
             is_variable(own.size()) ? shape : shape.without(shape.axis(spec_.axis))}));
      }
      Tensors results = build(own);
      require(std::ssize(results) >= spec_.variables, "the body returns too few tensors");
      for (std::size_t i = 0; i < results.size(); ++i) {
        const bool lacks_rows = spec_.per_row && !is_variable(i) && !is_cut(results[i]);
        results[i] = lacks_rows ? repeat_rows(results[i], own[0]) : with_mask(results[i], {});
      }
      return results;
    });
    const TensorSet is_own(own.begin(), own.end());
    std::ranges::copy_if(traced.parameters, std::back_inserter(own),
                         [&](const Tensor& x) { return !is_own.contains(x); });
    return {{std::move(own), std::move(traced.results)}};
  }

  bool gives_rows_to_variables(const Body& body) {
    bool gives = false;
    for (std::size_t i = 0; spec_.per_row && is_variable(i); ++i) {
      if (!adds_rows(operands_[i], body.results[i])) continue;
      operands_[i] = repeat_rows(operands_[i], operands_[0]);
      gives = true;
    }
    return gives;
  }

  Type output_type(std::size_t i, const Tensor& result) const {
    const Dims& shape = dims_of(result);
    if (is_variable(i)) {
      const Tensor& first = operands_[i];
      require(result.dtype() == first.dtype() && keeps_shape(dims_of(first), shape),
              "{} goes in as {} of shape {}, but comes out of a turn as {} of shape {}",
              i == 0 ? "the predicate" : fmt::format("variable {}", i - 1), first.dtype(),
              dims_of(first), result.dtype(), shape);
      return {first.dtype(), dims_of(first)};
    }
    require(spec_.axis <= shape.rank() && (spec_.axis > 0 || !spec_.per_row),
            "an output of shape {} cannot be stacked on axis {}", shape, spec_.axis);
    const Dims stacked = shape.with_inserted(static_cast<int>(spec_.axis), length());
    check_bounded(stacked);
    return {result.dtype(), stacked};
  }

  const LoopSpec& spec_;
  Tensor limit_;
  Tensors operands_;
};

Tensors remake_loop(const Node& node, const Tensors& inputs, const BodyBuilder& build) {
  const Body& body = node.bodies[0];
  return in_context(fmt::format("\"{}\"", loop_name(node)), [&] {
    return make_loop(loop_spec(node), inputs[1], loop_operands(node, inputs), [&](Tensors own) {
      while (own.size() < body.sources.size())
        own.push_back(inputs[body.sources[own.size()].place]);
      return build(body, own);
    });
  });
}

TapedGradient differentiate_loop(const BodyBackward& backward) {
  LoopSpec spec = loop_spec(backward.node);
  spec.descends = !spec.descends;
  return reverse_links(backward, loop_gradient_op, std::move(spec));
}

// Slices of the rows themselves make each turn depend on the rows before.
bool loops_rows_apart(const Node& node) {
  return loop_spec(node).axis != 0 ||
         std::ranges::none_of(node.bodies[0].sources, [&](const Link& source) {
           return source.turns == Turns::sliced && has_rows(node.inputs[source.place]);
         });
}

constexpr BodyRules rules_with(int own_inputs) {
  return {.remake = remake_loop,
          .differentiate = differentiate_loop,
          .make_runner = make_loop_runner,
          .splits_rows = [](const Node& node) { return loop_spec(node).per_row; },
          .own_inputs = own_inputs,
          .repeats = true};
}

constexpr BodyRules deciding_rules = rules_with(2);
constexpr BodyRules following_rules = rules_with(1);

}  // namespace

constinit const OpDef loop_op{.name = "loop",
                              .min_inputs = 2,
                              .max_inputs = any_count,
                              .saved = &saved_as<LoopSpec>,
                              .row_wise = loops_rows_apart,
                              .bodies = &deciding_rules};

constinit const OpDef loop_gradient_op{.name = "loop_gradient",
                                       .max_inputs = any_count,
                                       .flags = is_internal,
                                       .row_wise = never_row_wise,
                                       .bodies = &following_rules};

void LoopSpec::fields(AttributeFields& f) {
  f(variables);
  f(axis);
  f(reverses);
  f(per_row);
  f.choice(style, Style::scan);
  f(name);
}

const char* LoopSpec::front_end() const {
  constexpr std::array names = {"while_loop", "fori_loop", "scan"};
  return names.at(static_cast<std::size_t>(style));
}

std::string loop_name(const Node& node) {
  const LoopSpec& spec = loop_spec(node);
  if (!spec.name.empty()) return spec.name;
  return node.origin ? *node.origin : spec.front_end();
}

bool keeps_shape(const Dims& before, const Dims& after) {
  const auto keeps_size = [](Index a, Index b) {
    const bool gains_or_loses_rows = (is_rows(a) && b >= 0) || (a >= 0 && is_rows(b));
    return compatible(a, b) && !gains_or_loses_rows;
  };
  return !before.ranked() || !after.ranked() || std::ranges::equal(before, after, keeps_size);
}

bool adds_rows(const Tensor& without, const Tensor& with) {
  return !has_rows(without) && has_rows(with) &&
         keeps_shape(dims_of(without), dims_of(with).without(0));
}

Tensors make_loop(const LoopSpec& spec, const Tensor& limit, Tensors operands,
                  const TurnBuilder& build) {
  return LoopMaker(spec, limit, std::move(operands)).make(build);
}

Tensors loop_operands(const Node& node, const Tensors& inputs) {
  Tensors operands;
  for (const Link& source : node.bodies[0].sources) {
    if (source.turns != Turns::alike) operands.push_back(inputs[source.place]);
  }
  return operands;
}

}  // namespace switchyard::detail
