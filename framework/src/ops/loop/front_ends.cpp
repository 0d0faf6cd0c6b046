#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard {
namespace detail {
namespace {

constexpr Index no_limit = Index{1} << 52;

// Puts a user's variables among those of the loop: after the predicate, and before a counter if
// there is one, their masks, and a copy with rows for each that has none in a per-row loop.
class Variables {
 public:
  Variables(const Tensor& predicate, const Tensors& first, const Tensor& counter)
      : count_(first.size()), per_row_(chooses_per_row(dims_of(predicate))) {
    for (std::size_t i = 0; i < count_; ++i) {
      if (mask_of(first[i]).defined()) masked_.push_back(i);
      if (per_row_ && !is_gathered(dims_of(first[i]), dims_of(predicate))) rowless_.push_back(i);
    }
    has_counter_ = counter.defined();
    operands_ = flatten(predicate, first, counter, predicate);
  }

  const Tensors& operands() const { return operands_; }
  bool per_row() const { return per_row_; }
  Tensor counter_in(const Tensors& flat) const {
    return has_counter_ ? flat[1 + count_] : Tensor();
  }

  Tensors in_turn(const Tensors& flat) const {
    Tensors values(flat.begin() + 1, flat.begin() + 1 + static_cast<Index>(count_));
    std::size_t next = first_mask();
    for (const std::size_t i : masked_) values[i] = with_mask(values[i], flat[next++]);
    return values;
  }

  Tensors at_end(const Tensors& flat) const {
    Tensors values = in_turn(flat);
    std::size_t next = first_mask() + masked_.size();
    for (const std::size_t i : rowless_) values[i] = flat[next++];
    return values;
  }

  // A variable that comes back without its rows or its mask gets them again.
  Tensors completed(Tensors values, const Tensors& before) const {
    require(values.size() == count_, "the body returns {} tensors for {} variables", values.size(),
            count_);
    for (std::size_t i = 0; i < count_ && per_row_; ++i) {
      if (adds_rows(values[i], before[i])) values[i] = repeat_rows(values[i], before[i]);
    }
    for (const std::size_t i : masked_) {
      if (!mask_of(values[i]).defined()) values[i] = with_mask(values[i], mask_of(before[i]));
    }
    return values;
  }

  Tensors flatten(const Tensor& predicate, const Tensors& values, const Tensor& counter,
                  const Tensor& rows) const {
    Tensors flat{predicate};
    flat.insert(flat.end(), values.begin(), values.end());
    if (has_counter_) flat.push_back(counter);
    for (const std::size_t i : masked_) flat.push_back(mask_of(values[i]));
    for (const std::size_t i : rowless_)
      flat.push_back(has_rows(values[i]) ? values[i] : repeat_rows(values[i], rows));
    return flat;
  }

 private:
  std::size_t first_mask() const { return 1 + count_ + (has_counter_ ? 1 : 0); }

  std::size_t count_;
  bool per_row_;
  bool has_counter_;
  std::vector<std::size_t> masked_, rowless_;
  Tensors operands_;
};

// What the front ends have in common.
struct Loop {
  Loop(LoopSpec::Style style, const std::string& name, Tensors first)
      : variables(std::move(first)) {
    spec.style = style;
    spec.name = name;
  }

  LoopSpec spec;
  Tensor limit = make_constant(no_limit);
  Tensors variables;
  Tensors sequences{};
  Tensor counter{};  // It grows by one in each turn.
  std::function<Tensor(const Tensors& variables, const Tensor& counter)> predicate{};
  // Takes the variables, then the slices. Gives the variables, then any outputs.
  std::function<Tensors(const Tensors& arguments, const Tensor& counter)> body{};

  ops::Scanned make() {
    const Variables layout(predicate(variables, counter), variables, counter);
    const Index own = std::ssize(layout.operands());
    Tensors operands = layout.operands();
    operands.insert(operands.end(), sequences.begin(), sequences.end());
    for (const Tensor& sequence : sequences) {
      if (masks_slices(sequence)) operands.push_back(mask_of(sequence));
    }
    spec.variables = static_cast<int>(own);
    spec.per_row = layout.per_row();
    const Tensors outputs = make_loop(spec, limit, std::move(operands), [&](const Tensors& flat) {
      Tensors arguments = layout.in_turn(flat);
      auto mask = flat.begin() + own + std::ssize(sequences);
      for (std::size_t i = 0; i < sequences.size(); ++i)
        arguments.push_back(
            with_mask(flat[own + i], masks_slices(sequences[i]) ? *mask++ : Tensor()));
      const Tensor now = layout.counter_in(flat);
      const Tensors given = body(arguments, now);
      const bool has_outputs =
          spec.style == LoopSpec::Style::scan && given.size() > variables.size();
      const auto first_output = has_outputs ? given.begin() + std::ssize(variables) : given.end();
      const Tensors next = layout.completed({given.begin(), first_output}, arguments);
      const Tensor later = now.defined() ? now + 1 : now;
      // If a variable has changed, the loop says so better than the predicate would.
      Tensor goes_on = flat[0];
      if (std::equal(next.begin(), next.end(), arguments.begin(), may_be_same_type))
        goes_on = predicate(next, later);
      Tensors results = layout.flatten(goes_on, next, later, flat[0]);
      results.insert(results.end(), first_output, given.end());
      return results;
    });
    return {layout.at_end(outputs), {outputs.begin() + own, outputs.end()}};
  }

  // One flag for a whole slice is no mask of it.
  bool masks_slices(const Tensor& sequence) const {
    const Tensor mask = mask_of(sequence);
    return mask.defined() && dims_of(mask).rank() > std::max<Index>(spec.axis, 2);
  }

  static bool may_be_same_type(const Tensor& next, const Tensor& before) {
    return next.dtype() == before.dtype() && keeps_shape(dims_of(before), dims_of(next));
  }

  template <class Action>
  auto described(const Action& action) const {
    const std::string kind = spec.front_end();
    return in_context(spec.name.empty() ? kind : fmt::format("{} \"{}\"", kind, spec.name), action);
  }
};

Tensor as_int32(const ops::Extent& bound) {
  const auto& [fixed, tensor] = parts_of(bound);
  if (!tensor.defined()) {
    require(std::in_range<int>(fixed), "{} does not fit int32", fixed);
    return make_constant(static_cast<int>(fixed));
  }
  require(is_integer(tensor.dtype()), "a bound or length must be an integer, got {}",
          tensor.dtype());
  const Tensor value = cast_to(tensor, int32);
  const Dims& shape = dims_of(value);
  if (!chooses_per_row(shape)) return shape.rank() == 0 ? value : ops::reshape(value, {});
  return shape.rank() == 2 ? ops::squeeze(value, 1) : value;
}

// The predicate is asked before the first turn and after each, but its function may make layers, so
// that is called once.
class TracedPredicate {
 public:
  TracedPredicate(const Callable& predicate, const Tensors& variables) {
    Tensors parameters;
    for (const Tensor& variable : flatten(variables))
      parameters.push_back(make_placeholder({variable.dtype(), dims_of(variable)}));
    Tensors arguments(parameters.begin(), parameters.begin() + std::ssize(variables));
    for (std::size_t i = 0, next = variables.size(); i < variables.size(); ++i) {
      if (mask_of(variables[i]).defined())
        arguments[i] = with_mask(arguments[i], parameters[next++]);
    }
    function_ = trace(parameters, [&] { return predicate(arguments); });
    require(function_.results.size() == 1, "the predicate returns {} tensors",
            function_.results.size());
    first_ = variables;
  }

  Tensor operator()(const Tensors& variables, const Tensor& /*counter*/) const {
    Tensors arguments = variables;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (mask_of(first_[i]).defined()) arguments.push_back(mask_of(variables[i]));
    }
    arguments.insert(arguments.end(), function_.parameters.begin() + std::ssize(arguments),
                     function_.parameters.end());
    return replay(function_, arguments)[0];
  }

 private:
  static Tensors flatten(const Tensors& variables) {
    Tensors flat = variables;
    for (const Tensor& variable : variables) {
      if (mask_of(variable).defined()) flat.push_back(mask_of(variable));
    }
    return flat;
  }

  Function function_;
  Tensors first_;
};

Tensor steps_of(const Tensors& sequences, const ops::ScanOptions& options) {
  if (options.length) {
    require(parts_of(*options.length).fixed >= 0, "the length cannot be negative");
    return as_int32(*options.length);
  }
  require(!sequences.empty(), "needs a sequence or a length");
  return dim(sequences[0], options.axis);
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensors ops::while_loop(const Callable& predicate, const Callable& body, const Tensors& variables,
                        const WhileOptions& options) {
  Loop loop(LoopSpec::Style::while_loop, options.name, variables);
  return loop.described([&] {
    require(!variables.empty(), "needs at least one variable");
    const Index most = options.maximum_iterations.value_or(no_limit);
    require(most >= 0, "maximum_iterations cannot be {}", most);
    loop.limit = make_constant(std::min(most, no_limit));
    loop.predicate = TracedPredicate(predicate, variables);
    loop.body = [&](const Tensors& now, const Tensor& /*counter*/) { return body(now); };
    return loop.make().carried;
  });
}

Tensors ops::fori_loop(const Extent& lower, const Extent& upper, const Callable& body,
                       const Tensors& variables, const ForiOptions& options) {
  Loop loop(LoopSpec::Style::fori_loop, options.name, variables);
  return loop.described([&] {
    require(!variables.empty(), "needs at least one variable");
    const Tensor end = as_int32(upper);
    loop.counter = as_int32(lower);
    loop.predicate = [&](const Tensors& /*now*/, const Tensor& i) { return i < end; };
    loop.body = [&](Tensors now, const Tensor& i) {
      now.insert(now.begin(), i);
      return body(now);
    };
    return loop.make().carried;
  });
}

ops::Scanned ops::scan(const Callable& step, const Tensors& carried, const Tensors& sequences,
                       const ScanOptions& options) {
  Loop loop(LoopSpec::Style::scan, options.name, carried);
  loop.spec.axis = options.axis;
  loop.sequences = sequences;
  return loop.described([&] {
    loop.limit = steps_of(sequences, options);
    loop.body = [&](const Tensors& now, const Tensor& /*counter*/) { return step(now); };
    if (!options.row_lengths.defined()) {
      loop.spec.reverses = options.reverse;
      loop.predicate = [](const Tensors& /*now*/, const Tensor& /*i*/) {
        return make_constant(true);
      };
      return loop.make();
    }
    const Tensor lengths = clip(as_int32(options.row_lengths), 0, loop.limit);
    require(options.axis == 1 && has_rows(lengths),
            "row_lengths needs axis 1 and shape (None,) or (None, 1), got axis {} and shape {}",
            options.axis, dims_of(options.row_lengths));
    const auto turn_around = [&](Tensors& tensors) {
      if (!options.reverse) return;
      for (Tensor& x : tensors) {
        const Tensor mask = loop.masks_slices(x) ? reverse_sequence(mask_of(x), lengths) : Tensor();
        x = with_mask(reverse_sequence(x, lengths), mask);
      }
    };
    loop.counter = make_constant(0);
    loop.predicate = [&](const Tensors& /*now*/, const Tensor& i) { return i < lengths; };
    turn_around(loop.sequences);
    Scanned scanned = loop.make();
    turn_around(scanned.stacked);
    return scanned;
  });
}

}  // namespace switchyard
