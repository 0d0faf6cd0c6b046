// A switch, as a tree of Ifs. For each row, every branch that has rows gathers them, runs, and
// scatters its results.
#include "ops/switch/switch.hpp"

#include <numeric>

#include "onnx/table.hpp"
#include "ops/control_flow.hpp"

namespace switchyard::detail::to_onnx {
namespace {

class SwitchWriter {
 public:
  explicit SwitchWriter(Call& c) : c_(c), b_(c.b), spec_(switch_spec(c.node)) {
    for (int k = 0; k < std::ssize(c.node.bodies); ++k) {
      if (c.node.bodies[k].fault.empty()) sound_.push_back(k);
    }
  }

  Wires write() {
    // Asking each of a few branches for its rows costs less than a Loop does.
    constexpr std::size_t most_asked = 3;
    const Wire branches = branch_numbers(reshaped(b_, c_.in[0], b_.list({-1})));
    if (spec_.per_row)
      return sound_.size() <= most_asked ? ask_each(branches) : visit_taken(branches);
    return sound_.size() == 1 ? run_checked(branches)
                              : tree(branches, sound_, [&](int k) { return run(k, {}); });
  }

 private:
  using Leaf = std::function<Wires(int branch)>;

  // For each index, the position of its body. The run fails if there is none, or it has a fault.
  Wire branch_numbers(Wire index) const {
    if (spec_.style == SwitchSpec::Style::boolean && spec_.keys == std::vector{1, 0})
      return without_faults(b_.op("Sub", {1, index}));
    const auto keyed = std::ssize(spec_.keys);
    std::vector<int> numbers(keyed);
    std::iota(numbers.begin(), numbers.end(), 0);
    Wire found = b_.op("Mul", {index, 0});
    if (keyed > 0) {
      const Wire matches =
          b_.op("Equal", {with_axis(b_, index, 1), b_.constant(Array::from(spec_.keys, {keyed}))});
      const Wire own = b_.constant(Array::from(numbers, {keyed}));
      found = b_.op("ReduceMin", {b_.op("Where", {matches, own, b_.number(keyed, int32)})},
                    {{"axes", std::vector<Index>{1}}, {"keepdims", 0}});
    }
    if (spec_.has_default) return without_faults(found);
    // The number after the last key is beyond this list.
    found = b_.op("Gather", {b_.constant(Array::from(numbers, {keyed})), found});
    b_.explain(spec_.style == SwitchSpec::Style::cases
                   ? "no predicate is true, and there is no default"
                   : "an index has no branch, and there is no default");
    return without_faults(found);
  }

  Wire without_faults(Wire branches) const {
    for (int k = 0; k < std::ssize(c_.node.bodies); ++k) {
      const std::string& fault = c_.node.bodies[k].fault;
      if (fault.empty()) continue;
      const Wire is_taken = b_.op("Equal", {branches, b_.number(k, int32)});
      branches = b_.op("Add", {branches, zeros_or_failure(b_, is_taken, fault, int32)});
    }
    return branches;
  }

  // Halves the candidates with each If.
  Wires tree(Wire branch, std::span<const int> candidates, const Leaf& leaf) const {
    if (candidates.size() == 1) return leaf(candidates[0]);
    const std::size_t half = candidates.size() / 2;
    return b_.choose(
        b_.op("Less", {branch, b_.number(candidates[half], branch.dtype)}),
        [&] { return as_outputs(tree(branch, candidates.first(half), leaf)); },
        [&] { return as_outputs(tree(branch, candidates.subspan(half), leaf)); });
  }

  Ports as_outputs(const Wires& wires) const {
    Ports ports;
    for (const Wire wire : wires) {
      Dims shape = c_.node.types[ports.size()].shape;
      if (spec_.per_row && shape.rank() > 0) shape[0] = unknown_size;
      ports.emplace_back(wire, shape);
    }
    return ports;
  }

  // `positions` are those of the branch's rows, if it has only some.
  Wires run(int branch, Wire positions) const {
    const Body& body = c_.node.bodies[branch];
    Wires arguments;
    for (const Link& source : body.sources) {
      const Wire whole = c_.in[source.place];
      arguments.push_back(source.by_rows ? rows_at(b_, whole, positions) : whole);
    }
    return translate(b_, body, arguments,
                     positions.defined() ? size_along(b_, positions, 0) : c_.rows);
  }

  // A lone branch needs no If, but its results must wait for the check of the index.
  Wires run_checked(Wire number) const {
    Wires results = run(sound_[0], {});
    for (Wire& result : results)
      result = failing_if(b_, b_.op("Less", {number, 0}), "an index has no branch", result);
    return results;
  }

  bool has_fixed_rows(std::size_t output) const {
    const Dims& shape = c_.node.types[output].shape;
    return shape.ranked() && shape.without(0).known();
  }

  // Where only a branch can tell the size of a row, the output has no rows until one has run.
  Wires blank_outputs(Wire branches) const {
    Wires outputs;
    for (const Type& type : c_.node.types) {
      require(type.shape.ranked(), "branches for each row need a fixed number of axes");
      Wires sizes;
      for (const Index size : type.shape)
        sizes.push_back(b_.number(std::max<Index>(size, 0), int64));
      if (has_fixed_rows(outputs.size())) sizes[0] = size_along(b_, branches, 0);
      outputs.push_back(zeros(b_, vector_of(b_, sizes), type.dtype));
    }
    return outputs;
  }

  Wires filled_in(Wires outputs, const Wires& parts, Wire positions, Wire branches) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto keep = [&] { return Ports{outputs[i]}; };
      const auto make_room = [&] {
        const Wire shape = joined(b_, {shape_of(b_, branches), shape_of(b_, parts[i], 1)});
        return Ports{zeros(b_, shape, parts[i].dtype)};
      };
      if (!has_fixed_rows(i)) {
        const Wire has_room = b_.op("Greater", {size_along(b_, outputs[i], 0), 0});
        outputs[i] = b_.choose(has_room, keep, make_room)[0];
      }
      outputs[i] = with_rows(b_, outputs[i], positions, parts[i]);
    }
    return outputs;
  }

  Wires ask_each(Wire branches) const {
    Wires outputs = blank_outputs(branches);
    for (const int k : sound_) {
      const Wire positions = positions_of(b_, b_.op("Equal", {branches, b_.number(k, int32)}));
      outputs = b_.choose(
          has_values(b_, positions),
          [&] { return as_outputs(filled_in(outputs, run(k, positions), positions, branches)); },
          [&] { return as_outputs(outputs); });
    }
    return outputs;
  }

  // One turn for each branch that has rows, so the others cost nothing.
  Wires visit_taken(Wire branches) const {
    const Wire numbers = cast(b_, branches, int64);
    const Wire taken = b_.op("Unique", {numbers});
    const Wire yes = b_.number(1, boolean);
    const auto visit = [&](Wire turn, const Wires& outputs) {
      const Wire branch = b_.op("Gather", {taken, turn});
      const Wire positions = positions_of(b_, b_.op("Equal", {numbers, branch}));
      const Wires parts = tree(branch, sound_, [&](int k) { return run(k, positions); });
      Ports next = as_outputs(filled_in(outputs, parts, positions, branches));
      next.insert(next.begin(), {yes, {}});
      return next;
    };
    return b_.repeat(size_along(b_, taken, 0), yes, as_outputs(blank_outputs(branches)), visit);
  }

  Call& c_;
  Builder& b_;
  const SwitchSpec& spec_;
  std::vector<int> sound_;  // The bodies that have no fault.
};

Wires write_switch(Call& c) {
  if (switch_spec(c.node).name != hidden_switch) c.b.layer = switch_name(c.node);
  refuse_tape(c.node);
  return SwitchWriter(c).write();
}

Wire write_first_true(Call& c) {
  Builder& b = c.b;
  const auto& spec = c.attributes<FirstTrueSpec>();
  Wire chosen = b.number(-1, int32), count = b.number(0, int32);
  for (int i = static_cast<int>(c.in.size()) - 1; i >= 0; --i) {
    const Wire holds = c.shape(i).rank() == 2 ? reshaped(b, c.in[i], b.list({-1})) : c.in[i];
    chosen = b.op("Where", {holds, b.number(spec.numbers[i], int32), chosen});
    count = b.op("Add", {count, cast(b, holds, int32)});
  }
  if (!spec.is_exclusive) return chosen;
  const char* message = "the cases are exclusive, but two predicates are true";
  return b.op("Add", {chosen, zeros_or_failure(b, b.op("Greater", {count, 1}), message, int32)});
}

}  // namespace

Entries switch_writers() { return {{"switch", write_switch}, {"first_true", write_first_true}}; }

}  // namespace switchyard::detail::to_onnx
