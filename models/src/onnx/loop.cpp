// A loop, as ONNX's Loop. For each row, that also carries the positions of the rows that go on:
// a turn gathers those, and scatters its results back.
#include "ops/loop/loop.hpp"

#include <numeric>

#include "onnx/table.hpp"

namespace switchyard::detail::to_onnx {
namespace {

class LoopWriter {
 public:
  explicit LoopWriter(Call& c)
      : c_(c),
        b_(c.b),
        spec_(loop_spec(c.node)),
        body_(c.node.bodies[0]),
        variables_(body_.carried_count()),
        limit_(cast(b_, c.in[1], int64)),
        flags_(reshaped(b_, c.in[0], spec_.per_row ? b_.list({-1}) : b_.list({}))),
        total_(spec_.per_row ? size_along(b_, flags_, 0) : c.rows) {}

  Wires write() {
    Ports first;
    for (std::size_t i = 0; i < variables_; ++i)
      first.emplace_back(c_.in[body_.sources[i].place], c_.node.types[i].shape);
    if (spec_.per_row) first.emplace_back(positions_of(b_, flags_), Dims{unknown_size});
    const Wire starts = spec_.per_row ? has_values(b_, first.back().wire) : flags_;
    Wires outputs = b_.repeat(limit_, starts, first,
                              [&](Wire number, const Wires& now) { return turn(number, now); });
    if (spec_.per_row) outputs.erase(outputs.begin() + static_cast<Index>(variables_));
    for (std::size_t i = variables_; i < outputs.size(); ++i)
      outputs[i] = finished_stack(outputs[i], i);
    return outputs;
  }

 private:
  Wires arguments_of(Wire number, const Wires& now, Wire positions) const {
    const Wire entry = spec_.reverses ? b_.op("Sub", {b_.op("Sub", {limit_, 1}), number}) : number;
    Wires arguments;
    for (const Link& source : body_.sources) {
      Wire x = source.turns == Link::Turns::carried ? now[arguments.size()] : c_.in[source.place];
      if (source.turns == Link::Turns::sliced)
        x = b_.step("Gather", {x, entry}, {x.dtype}, {{"axis", spec_.axis}})[0];
      arguments.push_back(source.by_rows ? rows_at(b_, x, positions) : x);
    }
    return arguments;
  }

  Ports turn(Wire number, const Wires& now) const {
    const Wire positions = spec_.per_row ? now.back() : Wire();
    const Wires results = translate(b_, body_, arguments_of(number, now, positions),
                                    spec_.per_row ? size_along(b_, positions, 0) : c_.rows);
    Ports next;
    for (std::size_t i = 0; i < results.size(); ++i) {
      Wire x = results[i];
      if (body_.targets[i].by_rows)
        x = with_rows(b_, i < variables_ ? now[i] : blank(x), positions, x);
      const Dims& shape = c_.node.types[i].shape;
      next.emplace_back(x, i < variables_ || !shape.ranked() ? shape : shape.without(axis()));
    }
    if (!spec_.per_row) {
      next.insert(next.begin(), {reshaped(b_, results[0], b_.list({})), {}});
      return next;
    }
    const Wire staying =
        rows_at(b_, positions, positions_of(b_, reshaped(b_, results[0], b_.list({-1}))));
    next.insert(next.begin() + static_cast<Index>(variables_), {staying, {unknown_size}});
    next.insert(next.begin(), {has_values(b_, staying), {}});
    return next;
  }

  // Zeros like `part`, for all the rows.
  Wire blank(Wire part) const {
    return zeros(b_, joined(b_, {vector_of(b_, {total_}), shape_of(b_, part, 1)}), part.dtype);
  }

  int axis() const { return static_cast<int>(spec_.axis); }
  Wire length() const { return extreme_of(b_, limit_, b_.number(0, int64), true); }

  // Whether it is sure to take a turn for each entry of what it stacks, and at least one.
  bool runs_to_its_limit() const {
    const auto is_true = [](const Tensor& x) {
      return node_of(x).known && node_of(x).known->item<bool>();
    };
    return !spec_.per_row && is_true(c_.node.inputs[0]) && is_true(body_.results[0]) &&
           b_.known(limit_) != nullptr && b_.known(limit_)->item<Index>() > 0;
  }

  // ONNX stacks along the first axis, and only the turns that were taken.
  Wire finished_stack(Wire stack, std::size_t output) const {
    const Dims& shape = c_.node.types[output].shape;
    require(shape.ranked(), "what it stacks needs a fixed number of axes");
    const auto in_place = [&](Wire whole) {
      std::vector<Index> axes(shape.rank());
      std::iota(axes.begin(), axes.end(), 0);
      std::rotate(axes.begin(), axes.begin() + 1, axes.begin() + axis() + 1);
      return transposed(b_, spec_.reverses ? flipped(b_, whole, 0) : whole, axes);
    };
    if (runs_to_its_limit()) return in_place(stack);
    const Wire turns = size_along(b_, stack, 0);
    const auto complete = [&] {
      const Wire missing = vector_of(b_, {b_.op("Sub", {limit_, turns})});
      const Wire rest = zeros(b_, joined(b_, {missing, shape_of(b_, stack, 1)}), stack.dtype);
      return Ports{{in_place(joined(b_, {stack, rest})), shape}};
    };
    const auto make_up = [&] {
      Wires sizes;
      for (const Index size : shape)
        sizes.push_back(counts_rows(size) ? c_.rows : b_.number(std::max<Index>(size, 0), int64));
      sizes[axis()] = length();
      if (spec_.per_row) sizes[0] = total_;
      return Ports{{zeros(b_, vector_of(b_, sizes), stack.dtype), shape}};
    };
    return b_.choose(b_.op("Greater", {turns, 0}), complete, make_up)[0];
  }

  Call& c_;
  Builder& b_;
  const LoopSpec& spec_;
  const Body& body_;
  std::size_t variables_;
  Wire limit_, flags_;  // The predicate is a scalar, or else a vector with a flag for each row.
  Wire total_;          // The number of rows.
};

Wires write_loop(Call& c) {
  c.b.layer = loop_name(c.node);
  refuse_tape(c.node);
  return LoopWriter(c).write();
}

}  // namespace

Entries loop_writers() { return {{"loop", write_loop}}; }

}  // namespace switchyard::detail::to_onnx
