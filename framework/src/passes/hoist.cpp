// Moves work that does not depend on a loop's variables out of it, and away from the rows that
// take no turn.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"
#include "passes/lowering.hpp"
#include "passes/reads.hpp"

namespace switchyard::detail {
namespace {

// Without a tape, memory must not grow with the turns, so only short sequences are done at once.
constexpr Index most_steps_at_once = 1024;

enum class Place : std::uint8_t {
  inside,
  before,       // The same in every turn.
  on_all_steps  // Made from slices alone, so done once with the steps as further rows.
};

class Hoister {
 public:
  Hoister(const Node& loop, bool keeps_tape)
      : loop_(loop),
        spec_(loop_spec(loop)),
        body_(loop.bodies[0]),
        operands_(loop_operands(loop, loop.copy_of_inputs())),
        can_idle_(std::all_of(
            loop.types.begin() + spec_.variables, loop.types.end(),
            [&](const Type& stacked) { return spec_.per_row && row_of_turn(stacked).known(); })),
        places_(body_.tensor_count(), Place::inside) {
    const std::size_t parameters = body_.function().parameters.size();
    std::fill_n(places_.begin() + std::ssize(operands_), parameters - operands_.size(),
                Place::before);
    // A gradient in the body must see all the work that it passes through.
    if (bodies_hold(loop, [](const Node& inner) { return inner.is(gradient_op); })) return;
    const auto& steps = node_of(loop.inputs[1]).known;
    if (keeps_tape || (steps && steps->astype(int64).item<Index>() <= most_steps_at_once))
      place_slices();
    place_nodes();
    if (!multiplies_steps_) std::ranges::replace(places_, Place::on_all_steps, Place::inside);
  }

  // Gives the outputs at these positions.
  Tensors run(std::span<const int> wanted) const {
    // A branch takes in the work that only it uses, so this guards all that only the body uses too.
    const bool reads_more = saves_work_ || body_.function().parameters.size() >
                                               (spec_.per_row ? spec_.variables : operands_.size());
    if (!can_idle_ || !reads_more) return pick(hoisted(), wanted);
    const Tensor starts = ops::logical_and(operands_[0], loop_.inputs[1] > 0);
    const SwitchSpec guard{
        .keys = {1, 0}, .per_row = spec_.per_row, .name = std::string(hidden_switch)};
    return make_switch(ops::cast(starts, int32), guard,
                       [&](std::size_t k) { return pick(k == 0 ? hoisted() : idle(), wanted); });
  }

 private:
  Place place_of_node(std::size_t position) const { return places_[body_.first_output(position)]; }

  bool is_step_of_rows(const Type& type) const {
    const Dims& shape = type.shape;
    return shape.rank() > 0 && shape[0] == step_rows_ && shape.without(0).known();
  }

  void place_slices() {
    if (spec_.per_row || spec_.axis != 1) return;
    for (std::size_t i = spec_.variables; i < operands_.size(); ++i) {
      const Index rows = dims_of(operands_[i])[0];
      if (!counts_rows(rows)) continue;
      if (!first_sequence_.defined()) {
        first_sequence_ = operands_[i];
        step_rows_ = rows;
      }
      if (is_step_of_rows(type_of(body_.function().parameters[i])))
        places_[i] = Place::on_all_steps;
    }
  }

  void place_nodes() {
    // What only a branch in the body uses is guarded by that branch.
    const std::vector<Home> homes = find_homes(body_, Sinking::all);
    for (std::size_t i = 0; i < body_.size(); ++i) {
      const Node& node = *body_.nodes()[i];
      const bool may_move =
          homes[i].owner == Home::function &&
          !has_op_with(is_random | is_pinned | has_effect | speaks_for_all_rows, node);
      const Place place = is_global(node) ? Place::before
                          : may_move      ? best_place(i)
                                          : Place::inside;
      std::fill_n(places_.begin() + body_.first_output(i), node.types.size(), place);
      const auto is_weights = [](const Tensor& x) { return !has_rows(x) && dims_of(x).rank() > 1; };
      multiplies_steps_ |=
          place == Place::on_all_steps && std::ranges::any_of(node.inputs, is_weights);
      saves_work_ |= place == Place::before && !is_global(node) && !node.known &&
                     !node.op->has(is_view) && !node.is(dim_op);
    }
  }

  Place best_place(std::size_t position) const {
    const Node& node = *body_.nodes()[position];
    const std::span<const int> inputs = body_.inputs(position);
    const auto count = [&](Place place) {
      return std::ranges::count_if(inputs, [&](int input) { return places_[input] == place; });
    };
    if (count(Place::inside) > 0) return Place::inside;
    if (count(Place::on_all_steps) == 0)
      return !spec_.per_row || is_same_for_fewer_rows(node) ? Place::before : Place::inside;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = node.inputs[i];
      if (places_[inputs[i]] == Place::before && (has_rows(input) || is_row_count(input)))
        return Place::inside;
    }
    const auto fits = [&](const Type& type) { return is_step_of_rows(type); };
    return node.bodies.empty() && std::ranges::all_of(node.types, fits) &&
                   runs_on_some_rows(node, step_rows_)
               ? Place::on_all_steps
               : Place::inside;
  }

  bool is_same_for_fewer_rows(const Node& node) const {
    const Index rows = dims_of(operands_[0])[0];
    const auto can_be_captured = [&](const Type& type) {
      const Dims& shape = type.shape;
      return !is_rows(type.symbol) &&
             (shape.rank() <= 0 || shape[0] >= 0 || (shape[0] == rows && can_idle_));
    };
    return std::ranges::none_of(node.inputs, is_row_count) &&
           std::ranges::all_of(node.types, can_be_captured) && runs_on_some_rows(node, rows);
  }

  // `tensors` has those of the body, by number.
  void copy_nodes(bool inside, Tensors& tensors) const {
    for (std::size_t i = 0; i < body_.size(); ++i) {
      const Node& node = *body_.nodes()[i];
      // The body counts its rows itself, since a loop that captured a count could not move into a
      // per-row branch, and so would escape its guard.
      const bool counts = node.bodies.empty() && is_row_count(node.output());
      if (inside ? place_of_node(i) != Place::inside && !counts : place_of_node(i) == Place::inside)
        continue;
      const OriginScope scope(node);
      std::ranges::copy(clone_node(node, pick(tensors, body_.inputs(i))),
                        tensors.begin() + body_.first_output(i));
    }
  }

  // Those that change from turn to turn, and that the body takes from outside.
  std::vector<int> slices_read_inside() const {
    std::vector<int> read = body_.results();
    for (std::size_t i = 0; i < body_.size(); ++i) {
      if (place_of_node(i) == Place::inside)
        read.insert(read.end(), body_.inputs(i).begin(), body_.inputs(i).end());
    }
    std::erase_if(read, [&](int tensor) {
      const bool is_given = tensor >= spec_.variables && tensor < std::ssize(operands_);
      return !is_given && places_[tensor] != Place::on_all_steps;
    });
    std::ranges::sort(read);
    read.erase(std::unique(read.begin(), read.end()), read.end());
    return read;
  }

  static Tensor with_leading(ops::Extents leading, const Tensor& x, int replaced) {
    for (const Index size : dims_of(x).slice(replaced, dims_of(x).rank()))
      leading.emplace_back(size);
    return ops::reshape(x, leading);
  }

  Dims row_of_turn(const Type& stacked) const {
    return stacked.shape.without(static_cast<int>(spec_.axis)).without(0);
  }

  // For rows that take no turn, which are still counted.
  Tensors idle() const {
    const Tensors variables(operands_.begin(), operands_.begin() + spec_.variables);
    return make_loop(spec_, loop_.inputs[1], variables, [&](Tensors results) {
      for (const Type& stacked : std::span(loop_.types).subspan(spec_.variables))
        results.push_back(ops::zeros(row_of_turn(stacked).to_shape(), stacked.dtype));
      return results;
    });
  }

  Tensors hoisted() const {
    if (!saves_work_ && !multiplies_steps_) return clone_node(loop_, loop_.copy_of_inputs());
    Tensors tensors = body_.function().parameters;
    tensors.resize(body_.tensor_count());
    for (std::size_t i = spec_.variables; i < operands_.size(); ++i) {
      if (places_[i] == Place::on_all_steps) tensors[i] = with_leading({-1}, operands_[i], 2);
    }
    copy_nodes(false, tensors);

    const std::vector<int> slices = slices_read_inside();
    Tensors operands(operands_.begin(), operands_.begin() + spec_.variables);
    for (const int slice : slices) {
      operands.push_back(slice < std::ssize(operands_)
                             ? operands_[slice]
                             : with_leading({dim(first_sequence_, 0), dim(first_sequence_, 1)},
                                            tensors[slice], 1));
    }
    return make_loop(spec_, loop_.inputs[1], std::move(operands), [&](const Tensors& own) {
      std::copy_n(own.begin(), spec_.variables, tensors.begin());
      for (std::size_t i = 0; i < slices.size(); ++i) tensors[slices[i]] = own[spec_.variables + i];
      copy_nodes(true, tensors);
      return pick(tensors, body_.results());
    });
  }

  const Node& loop_;
  const LoopSpec& spec_;
  Ordering body_;
  Tensors operands_;
  bool can_idle_;              // Not if the shapes of what is stacked come from the turns.
  std::vector<Place> places_;  // For each tensor of the body.
  Tensor first_sequence_;
  Index step_rows_ = unknown_size;
  bool saves_work_ = false;
  bool multiplies_steps_ = false;  // Other work gains nothing from more rows.
};

struct Hoisting {
  bool keeps_tape;
  TensorSet read;

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (!node.is(loop_op)) return clone_node(node, std::move(inputs), std::cref(*this));
    // Nothing is stacked that nothing reads.
    std::vector<int> kept, wanted;
    for (int i = 0; i < std::ssize(node.types); ++i) {
      const bool is_read = read.contains(node.output(i));
      if (is_read) wanted.push_back(static_cast<int>(kept.size()));
      if (is_read || i < loop_spec(node).variables) kept.push_back(i);
    }
    const Tensors copy =
        node.op->bodies->remake(node, inputs, [&](const Body& body, const Tensors& arguments) {
          return pick(replay(body, arguments, std::cref(*this)), kept);
        });
    const Tensors made = Hoister(node_of(copy[0]), keeps_tape).run(wanted);
    Tensors outputs(node.types.size());
    for (std::size_t i = 0; i < made.size(); ++i) outputs[kept[wanted[i]]] = made[i];
    return outputs;
  }
};

}  // namespace

Function hoist_from_loops(const Function& function, bool keeps_tape) {
  const Hoisting hoisting{keeps_tape, tensors_read(function)};
  return {function.parameters, replay(function, function.parameters, std::cref(hoisting))};
}

}  // namespace switchyard::detail
