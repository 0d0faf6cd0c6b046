// The rules of switches and loops.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

using ScopeKind = StreamScope::Kind;

// Thrown when a body gives more than its results were taken to be. It is then built again.
struct RolesChanged {};

Tensors tensors_of(const Pieces& pieces) {
  Tensors tensors;
  for (const Piece& piece : pieces) tensors.push_back(piece.tensor);
  return tensors;
}

// Checks what a body takes by rows, and says whether those are steps. Input 0 chooses the rows.
bool splits_steps(const StreamedNode& at, bool per_row) {
  const Piece& choice = at.inputs[0];
  if (choice.has_steps() && (!per_row || choice.steps.axis != 0))
    at.refuse("makes one choice for all steps from the steps themselves");
  if (choice.role == Role::so_far) at.refuse_summaries();
  for (const Body& body : at.node.bodies) {
    for (const Link& source : body.sources) {
      const Piece& input = at.inputs[source.place];
      const bool has_steps_as_rows = input.has_steps() && input.steps.axis == 0;
      const bool fits = !choice.has_steps() ? !(source.by_rows && has_steps_as_rows)
                        : source.by_rows    ? has_steps_as_rows && input.steps == choice.steps
                                            : !input.has_steps();
      if (!fits) at.refuse("has rows that are steps in some of its tensors, but not in all");
    }
  }
  return choice.has_steps();
}

// Makes `common` a role that `given` fits in too. Returns whether that changed it.
bool widen_role(const StreamedNode& at, Piece& common, const Piece& given) {
  if (given.role == Role::timeless) return false;
  if (common.role == Role::timeless) {
    common = given.with(common.tensor);
    return true;
  }
  if (common.role != given.role) {
    at.streamer.refuse(*(given.has_steps() ? common : given).cause,
                       fmt::format("looks ahead: its result depends on the whole sequence, and {} "
                                   "puts that in the place of steps",
                                   at.streamer.describe(at.node)));
  }
  if (!common.has_steps() || common.steps == given.steps) return false;
  if (given.steps.is_shifted()) at.streamer.refuse_shift(given);
  if (common.steps.is_shifted()) at.streamer.refuse_shift(common);
  at.refuse("has the steps on different axes of one result");
}

// `given` in the role of `common`. It stands for `whole`.
Tensor in_role(const StreamedNode& at, const Piece& common, const Piece& given,
               const Tensor& whole) {
  if (!common.has_steps() || given.has_steps()) return given.tensor;
  at.need_plain(common);
  if (common.steps.inner != 1) at.refuse("has the steps in only some of the values of one result");
  return at.beside_steps(given, whole, common.steps.axis, common.steps, at.streamer.steps);
}

// The ids of the rows that `index` chooses for, of which each row of the scope may have several.
Tensor ids_of_rows(const Tensor& ids, const Tensor& index) {
  if (counts_rows(dims_of(ids)[0]) && dims_of(ids)[0] == dims_of(index)[0]) return ids;
  const Tensor each = ops::floor_divide(dim(index, 0), dim(ids, 0));
  return ops::reshape(ops::expand_dims(ids, 1) * each + ops::arange(each), {dim(index, 0)});
}

// Whether a body reads nothing of a parameter but sizes, and not that of `axis`.
bool is_only_measured(const Body& body, int parameter, int axis) {
  const auto is_it = [&](const Tensor& x) { return x.is(body.parameters[parameter]); };
  return std::ranges::none_of(body.results, is_it) &&
         std::ranges::all_of(sorted_nodes(body), [&](const Node* node) {
           return std::ranges::none_of(node->inputs, is_it) ||
                  (node->is(dim_op) &&
                   dims_of(node->inputs[0]).axis(node->attributes.as<AlongAxis>().axis) != axis);
         });
}

// A scan along the steps. Its body never sees them, and its variables go from run to run.
Pieces scan_steps(StreamedNode& at, const Piece& like) {
  const Node& node = at.node;
  const LoopSpec& spec = loop_spec(node);
  const Body& body = node.bodies[0];
  const int axis = static_cast<int>(spec.axis);
  if (spec.reverses) at.refuse("looks ahead: it goes backwards");
  if (spec.per_row) at.refuse("has row_lengths, but a stream takes every step that it is given");
  at.need_plain(like);
  const Tensor turns = like.has_steps() ? size_of_steps(like) : like.tensor;
  Tensors operands, captures;
  Carry carry(at);
  std::vector<int> kept;
  for (int i = 0; i < std::ssize(body.sources); ++i) {
    const Link& source = body.sources[i];
    const Tensor& whole = node.inputs[source.place];
    StreamedNode one{
        at.streamer, at.scope, node, {at.streamer.as_value(at.inputs[source.place], whole)}};
    one.refuse_summaries();
    const Piece& input = one.inputs[0];
    if (source.turns == Link::Turns::sliced) {
      if (input.has_steps()) at.need_plain(input);
      if (input.has_steps() && input.steps.axis != axis) at.refuse("scans across the steps too");
      operands.push_back(input.has_steps()
                             ? input.tensor
                             : at.beside_steps(input, whole, axis, like.steps, turns));
    } else if (input.has_steps() && (source.turns != Link::Turns::alike ||
                                     !is_only_measured(body, i, input.steps.axis))) {
      at.refuse("may look ahead: each turn of its scan is given all the steps");
    } else if (source.turns == Link::Turns::alike) {
      captures.push_back(input.tensor);
    } else if (i == 0) {
      operands.push_back(input.tensor);  // The predicate, which always holds.
    } else {
      operands.push_back(carry.read(input.tensor));
      kept.push_back(i);
    }
  }
  const Tensors outputs = make_loop(spec, turns, std::move(operands), [&](Tensors arguments) {
    arguments.insert(arguments.end(), captures.begin(), captures.end());
    return replay(body, arguments);
  });
  Pieces pieces;
  for (const Tensor& output : outputs) {
    const Tensor y = carry.keep(output, pick(outputs, kept));
    pieces.push_back(std::ssize(pieces) < spec.variables
                         ? at.so_far(y)
                         : Piece{y, Role::stepwise, like.steps.on_axis(axis)});
  }
  return pieces;
}

// A loop whose turns are not the steps, which pass through it.
class TurnsAcrossSteps {
 public:
  explicit TurnsAcrossSteps(StreamedNode& at)
      : at_(at), spec_(loop_spec(at.node)), body_(at.node.bodies[0]), inside_(at.scope) {
    at.take_values(0, 2);
    if (at.inputs[1].role == Role::so_far) at.refuse_summaries();
    splits_steps_ = splits_steps(at, spec_.per_row);
    if (inside_.kind != ScopeKind::tokens)
      inside_.kind = splits_steps_ ? ScopeKind::tokens : ScopeKind::turns;
    for (const Link& source : body_.sources) {
      const Piece& input = at.inputs[source.place];
      given_.push_back(source.turns == Link::Turns::alike
                           ? input
                           : at.streamer.as_value(input, at.node.inputs[source.place]));
    }
    roles_.assign(given_.begin(), given_.begin() + spec_.variables);
  }

  Pieces make() {
    while (true) {
      try {
        return make_in_roles();
      } catch (const RolesChanged&) {
        if (roles_[0].role != given_[0].role)
          at_.refuse("goes on for as long as something holds of the steps as a whole");
      }
    }
  }

 private:
  Pieces make_in_roles() {
    Tensors operands;
    for (std::size_t i = 0; i < given_.size() && body_.sources[i].turns != Link::Turns::alike;
         ++i) {
      const Tensor& whole = at_.node.inputs[body_.sources[i].place];
      operands.push_back(i < roles_.size() ? in_role(at_, roles_[i], given_[i], whole)
                                           : given_[i].tensor);
    }
    Pieces results;
    const Tensors outputs =
        make_loop(spec_, at_.inputs[1].tensor, std::move(operands), [&](const Tensors& own) {
          results = turn(own);
          return tensors_of(results);
        });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Piece& result = results[i];
      result.tensor = outputs[i];
      if (i >= roles_.size() && result.has_steps() && result.steps.axis >= spec_.axis)
        ++result.steps.axis;
      // It is what the slowest step left there.
      if (splits_steps_ && !result.has_steps()) result = at_.lost();
    }
    return results;
  }

  Pieces turn(const Tensors& own) {
    Pieces arguments = given_;
    for (std::size_t i = 0; i < own.size(); ++i) {
      arguments[i] = (i < roles_.size() ? roles_[i] : given_[i]).with(own[i]);
      arguments[i].sources = given_[i].sources;
      if (i >= roles_.size() && arguments[i].steps.axis > spec_.axis) --arguments[i].steps.axis;
    }
    Pieces results = at_.streamer.run(body_, std::move(arguments), inside_);
    bool has_changed = false;
    for (std::size_t i = 0; i < roles_.size(); ++i)
      has_changed |= widen_role(at_, roles_[i], results[i]);
    if (has_changed) throw RolesChanged{};
    const StreamedNode in_body{at_.streamer, inside_, at_.node, {}};
    for (std::size_t i = 0; i < roles_.size(); ++i)
      results[i] = roles_[i].with(in_role(in_body, roles_[i], results[i], body_.results[i]));
    return results;
  }

  StreamedNode& at_;
  const LoopSpec& spec_;
  const Body& body_;
  StreamScope inside_;
  bool splits_steps_ = false;
  Pieces given_;  // For each parameter of the body.
  Pieces roles_;  // For each variable, in every turn.
};

}  // namespace

Pieces stream_switch(StreamedNode& at) {
  const Node& node = at.node;
  at.take_values(0, 1);
  if (at.inputs[0].role == Role::so_far && std::ranges::none_of(at.inputs, &Piece::has_steps))
    return stream_whole(at);
  const bool per_row = switch_spec(node).per_row;
  StreamScope outer = at.scope;
  if (splits_steps(at, per_row)) outer.kind = ScopeKind::tokens;
  if (per_row && outer.kind != ScopeKind::tokens) {
    outer.row_ids = ids_of_rows(outer.row_ids, at.inputs[0].tensor);
    outer.measured_rows = at.streamer.measures.of(node.inputs[0])[0];
  }
  Pieces roles(node.types.size());
  const auto build = [&](const Body& body, bool& is_first) {
    const StreamScope inside = outer.kind == ScopeKind::steady
                                   ? at.streamer.steady_scope(outer.row_ids, outer.measured_rows)
                                   : outer;
    Pieces arguments;
    for (const Link& source : body.sources) arguments.push_back(at.inputs[source.place]);
    const Pieces results = at.streamer.run(body, std::move(arguments), inside);
    bool has_changed = false;
    for (std::size_t i = 0; i < roles.size(); ++i)
      has_changed |= widen_role(at, roles[i], results[i]);
    if (!std::exchange(is_first, false) && has_changed) throw RolesChanged{};
    const StreamedNode in_body{at.streamer, inside, node, {}};
    Tensors tensors;
    for (std::size_t i = 0; i < roles.size(); ++i)
      tensors.push_back(in_role(in_body, roles[i], results[i], body.results[i]));
    return tensors;
  };
  Tensors outputs;
  while (outputs.empty()) {
    bool is_first = true;
    try {
      outputs = node.op->bodies->remake(node, at.tensors(), [&](const Body& body, const Tensors&) {
        return build(body, is_first);
      });
    } catch (const RolesChanged&) {  // NOLINT(bugprone-empty-catch): `roles` has changed.
    }
  }
  for (std::size_t i = 0; i < roles.size(); ++i) roles[i].tensor = outputs[i];
  return roles;
}

Pieces stream_loop(StreamedNode& at) {
  if (at.inputs[1].role == Role::count && loop_spec(at.node).style == LoopSpec::Style::scan &&
      at.scope.kind != ScopeKind::tokens) {
    return scan_steps(at, at.inputs[1]);
  }
  for (const Link& source : at.node.bodies[0].sources) {
    const Piece& input = at.inputs[source.place];
    if (source.turns == Link::Turns::sliced && input.has_steps() &&
        input.steps.axis == loop_spec(at.node).axis) {
      return scan_steps(at, input);
    }
  }
  return TurnsAcrossSteps(at).make();
}

}  // namespace switchyard::detail
