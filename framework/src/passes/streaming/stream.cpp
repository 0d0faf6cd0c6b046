// Finds the inputs that have steps, and streams the graph from them.
#include "passes/streaming/stream.hpp"

#include <bit>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/effects.hpp"
#include "ops/internal.hpp"
#include "passes/lowering.hpp"
#include "passes/streaming/streamer.hpp"

namespace switchyard::detail {
namespace {

using Selection = std::vector<bool>;

constexpr Index default_history = 1024;

void note_callers(const Function& function, const std::string* caller, Callers& callers) {
  for (const Node* node : sorted_nodes(function)) {
    const std::string* own = node->origin ? node->origin.get() : caller;
    if (own != caller) callers.emplace(own, caller);
    for (const Body& body : node->bodies) note_callers(body, own, callers);
  }
}

// A stateful layer starts from its state, as `predict` does; the stream carries it on from there.
Function with_states_as_inputs(const Function& function, const Tensors& states) {
  if (states.empty()) return function;
  Function result{function.parameters, {}};
  TensorMap<Tensor> inputs;
  for (const Tensor& state : states)
    inputs[state] = result.parameters.emplace_back(make_placeholder(type_of(state)));
  Rewrite rewrite = [&](const Node& node, Tensors given) {
    if (is_state_update(node)) return Tensors{given[0]};
    const auto found = inputs.find(node.output());
    return found != inputs.end() ? Tensors{found->second}
                                 : clone_node(node, std::move(given), rewrite);
  };
  result.results = replay(function, function.parameters, rewrite);
  return result;
}

class InputChoice {
 public:
  InputChoice(const Function& function, const std::vector<std::string>& input_names,
              const StreamRequest& request)
      : input_names_(input_names), request_(request), count_(function.parameters.size()) {
    const Function inlined = inline_calls(function, false, false);
    states_ = state_variables(inlined);
    whole_ = with_states_as_inputs(inlined, states_);
    note_callers(function, nullptr, callers_);
  }

  Streamed choose() {
    if (!request_.has_steps.empty()) return stream(request_.has_steps, false);
    std::vector<Streamed> found;
    std::vector<std::string> reasons;
    for (const std::vector<std::size_t>& group : groups()) {
      try_parts_of(group, found, reasons);
      if (!found.empty() && length_of(group[0]) < 0) break;
    }
    if (found.size() == 1) return found[0];
    if (found.size() > 1) {
      fail("the steps could be those of {}, or of {}; choose with streamed_inputs",
           names(found[0].has_steps), names(found[1].has_steps));
    }
    require(!reasons.empty(), "no input has an axis 1 that could hold steps");
    if (reasons.size() > 1) reasons.emplace_back("streamed_inputs can say which inputs have steps");
    fail("{}", join(reasons, "; "));
  }

 private:
  Index length_of(std::size_t input) const {
    const Dims& shape = dims_of(whole_.parameters[input]);
    return shape.rank() < 2 || is_text_placeholder(whole_.parameters[input])
               ? 0
               : std::max(shape[1], unknown_size);
  }

  // Unlike a vector of features, or a single id.
  bool is_like_a_sequence(std::size_t input) const {
    const Tensor& x = whole_.parameters[input];
    const Index length = length_of(input);
    return length < 0 || (length > 0 && dims_of(x).rank() > 2) ||
           (length > 1 && !is_real(x.dtype()));
  }

  // The inputs of each length that the steps may have. A free one comes first.
  std::vector<std::vector<std::size_t>> groups() const {
    std::map<Index, std::vector<std::size_t>> by_length;
    for (std::size_t i = 0; i < count_; ++i) {
      if (length_of(i) != 0) by_length[length_of(i)].push_back(i);
    }
    std::vector<std::vector<std::size_t>> all, likely;
    for (const auto& [length, group] : by_length) {
      all.push_back(group);
      if (std::ranges::any_of(group, [&](std::size_t i) { return is_like_a_sequence(i); }))
        likely.push_back(group);
    }
    return likely.empty() ? all : likely;
  }

  // Takes as many of the inputs as will stream.
  void try_parts_of(const std::vector<std::size_t>& group, std::vector<Streamed>& found,
                    std::vector<std::string>& reasons) {
    constexpr int most_inputs_tried_apart = 6;
    constexpr std::size_t most_reasons = 4;
    const int size = static_cast<int>(group.size());
    const bool tries_parts = size <= most_inputs_tried_apart;
    const std::size_t found_before = found.size();
    const bool has_sequence =
        std::ranges::any_of(group, [&](auto i) { return is_like_a_sequence(i); });
    for (int whole = 0; whole < (tries_parts ? size : 1) && found.size() == found_before; ++whole) {
      for (unsigned left_out = 0; left_out < (tries_parts ? 1U << size : 1U); ++left_out) {
        if (std::popcount(left_out) != whole) continue;
        Selection chosen(count_);
        bool takes_sequence = false;
        for (int i = 0; i < size; ++i) {
          chosen[group[i]] = !tries_parts || (left_out >> i & 1U) == 0;
          takes_sequence |= chosen[group[i]] && is_like_a_sequence(group[i]);
        }
        if (has_sequence && !takes_sequence) continue;
        const std::string reason = error_of([&] { found.push_back(stream(chosen, true)); });
        if (reason.empty() || reasons.size() == most_reasons) continue;
        reasons.push_back(
            count_ == 1 ? reason : fmt::format("with the steps of {}, {}", names(chosen), reason));
      }
    }
  }

  std::string names(const Selection& chosen) const {
    std::vector<std::string> list;
    for (std::size_t i = 0; i < count_; ++i) {
      if (chosen[i]) list.push_back(fmt::format("\"{}\"", input_names_[i]));
    }
    return join(list, " and ");
  }

  // The length that the chosen inputs have in common.
  Index common_length(const Selection& chosen) const {
    Index length = unknown_size;
    for (std::size_t i = 0; i < count_; ++i) {
      if (!chosen[i]) continue;
      require(length_of(i) != 0, "input \"{}\" has no steps on axis 1", input_names_[i]);
      require(compatible(length, length_of(i)), "{} differ in length", names(chosen));
      length = std::max(length, length_of(i));
    }
    return length;
  }

  // Free sizes are primes, so that only a true factor of a size divides it.
  std::vector<Dims> probing_shapes(const Selection& chosen, Index length) const {
    constexpr Index rows = 211;
    constexpr Index other = 1013;
    std::vector<Dims> shapes;
    for (const Tensor& parameter : whole_.parameters) {
      Dims shape = dims_of(parameter);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const bool has_steps = axis == 1 && shapes.size() < count_ && chosen[shapes.size()];
        if (shape[axis] < 0) shape[axis] = axis == 0 ? rows : has_steps ? length : other;
      }
      shapes.push_back(shape);
    }
    return shapes;
  }

  Streamed stream(const Selection& chosen, bool is_guess) const {
    constexpr Index probing_length = 1009;
    const Index length = common_length(chosen);
    const Index measured_length = length < 0 ? probing_length : length;
    const Measures measures(whole_, probing_shapes(chosen, measured_length));
    Streamed result{{}, chosen, states_};
    Pieces arguments;
    InputSet rivals = 0;
    for (const Tensor& parameter : whole_.parameters) {
      const std::size_t i = arguments.size();
      if (i < count_ && chosen[i]) {
        Type type = type_of(parameter);
        type.shape[1] = unknown_size;
        arguments.push_back({make_placeholder(type), Role::stepwise});
      } else {
        arguments.push_back({.tensor = parameter, .sources = i < count_ ? only_input(i) : 0});
        if (is_guess && i < count_ && length_of(i) == length && is_like_a_sequence(i))
          rivals |= only_input(i);
      }
      result.function.parameters.push_back(arguments.back().tensor);
    }
    const std::size_t leading = std::ranges::find(chosen, true) - chosen.begin();
    const Tensor first = arguments[leading].tensor;
    const Index history = request_.max_history > 0 ? request_.max_history
                          : length > 0             ? length
                                                   : default_history;
    Streamer streamer(measures, callers_, dim(first, 1), history);
    streamer.rivals = rivals;
    // The rows of a fixed batch always run together.
    const StreamScope scope =
        has_rows(first) ? streamer.steady_scope(ops::arange(dim(first, 0)),
                                                measures.of(whole_.parameters[leading])[0])
                        : streamer.steady_scope(ops::arange(1), 0);
    Pieces results = streamer.run(whole_, arguments, scope);
    // If the steps never come back out of the rows, that reshape did not mean to put them there.
    const auto has_steps_as_rows = [](const Piece& x) {
      return x.has_steps() && x.steps.axis == 0;
    };
    if (length == 1 && std::ranges::any_of(results, has_steps_as_rows)) {
      streamer.one_step_becomes_rows = false;
      results = streamer.run(whole_, arguments, scope);
    }
    for (const Piece& piece : results) {
      const Steps& steps = piece.steps;
      if (piece.has_steps() && steps.is_shifted()) streamer.refuse_shift(piece);
      if (piece.has_steps() && steps.is_merged() &&
          (steps.axis != 0 || steps.outer != measures.of(whole_.parameters[leading])[0])) {
        streamer.refuse(node_of(whole_.results[result.step_axes.size()]),
                        "gives an output that goes through the steps more than once");
      }
      result.function.results.push_back(piece.tensor);
      result.step_axes.push_back(piece.has_steps()
                                     ? std::optional(StepAxis{steps.axis, steps.is_merged()})
                                     : std::nullopt);
    }
    if (is_guess) check_guess(chosen, results, streamer.serving);
    return result;
  }

  // A sequence may pass whole only if it serves the steps. Otherwise a model that cannot stream
  // would seem to, from an input that its user never meant.
  void check_guess(const Selection& chosen, const Pieces& results, InputSet serving) const {
    const auto is_timeless = [](const Piece& piece) { return piece.role == Role::timeless; };
    require(!std::ranges::all_of(results, is_timeless), "no output depends on them");
    for (std::size_t input = 0; input < count_; ++input) {
      if (chosen[input] || !is_like_a_sequence(input)) continue;
      require((serving & only_input(input)) != 0, "input \"{}\" would never meet them",
              input_names_[input]);
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Dims& shape = dims_of(whole_.results[i]);
        const bool is_as_long = (shape.rank() > 2 || (shape.rank() == 2 && shape[1] < 0)) &&
                                shape[1] == length_of(input);
        require(results[i].has_steps() || !(is_as_long || is_timeless(results[i])),
                "output {} would follow input \"{}\" instead", i, input_names_[input]);
      }
    }
  }

  const std::vector<std::string>& input_names_;
  const StreamRequest& request_;
  std::size_t count_;  // Of the inputs.
  Tensors states_;
  Function whole_;
  Callers callers_;
};

}  // namespace

Streamed streamed(const Function& function, const std::vector<std::string>& input_names,
                  const StreamRequest& request) {
  return in_context("cannot stream",
                    [&] { return InputChoice(function, input_names, request).choose(); });
}

}  // namespace switchyard::detail
