#include "autodiff/backward_sweep.hpp"

#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/gradients.hpp"
#include "ops/presence.hpp"

namespace switchyard::detail {
namespace {

// For an op without a gradient rule: the gradient of the primitives that it stands for.
Tensors through_primitives(const Backward& b) {
  // Two inputs may be one tensor, or one may come from another.
  Function primitives;
  for (const Tensor& input : b.inputs)
    primitives.parameters.push_back(is_differentiable(type_of(input)) ? identity(input) : input);
  if (b.op.decompose != nullptr)
    primitives.results = b.op.decompose(primitives.parameters, b.settings);
  require(!primitives.results.empty(), "cannot be differentiated again");

  const BackwardSweep::Wanted none({});
  const Ordering ordering(primitives);
  BackwardSweep sweep(ordering, none, AddedLosses::ignored, b.needed);
  for (std::size_t i = 0; i < b.gradients.size(); ++i)
    sweep.add(primitives.results[i], b.gradients[i]);
  sweep.run();
  Tensors gradients;
  for (const Tensor& parameter : primitives.parameters) gradients.push_back(sweep.total(parameter));
  return gradients;
}

// Cuts a body and its gradients, in one function, into two closed ones.
BodyGradient split(const Function& joint, std::size_t parameters, std::size_t results) {
  const auto first_seed = joint.parameters.begin() + static_cast<Index>(parameters);
  const auto first_gradient = joint.results.begin() + static_cast<Index>(results);
  const Function forward{{joint.parameters.begin(), first_seed},
                         {joint.results.begin(), first_gradient}};
  const Ordering before(forward);

  Function open{{first_seed, joint.parameters.end()}, {first_gradient, joint.results.end()}};
  const std::size_t seeds = open.parameters.size();
  std::vector<int> entries(before.tensor_count(), TensorNumbers::none);
  BodyGradient gradient{forward, {}, {}, {}, {}, {}};
  const auto save = [&](const Tensor& tensor, bool reads_values) {
    const int number = before.number_of(tensor);
    if (number == TensorNumbers::none || is_global(node_of(tensor))) return;
    if (entries[number] == TensorNumbers::none) {
      entries[number] = static_cast<int>(gradient.saves_shape_only.size());
      gradient.saves_shape_only.push_back(true);
      gradient.forward.results.push_back(tensor);
      open.parameters.push_back(tensor);
    }
    if (reads_values) gradient.saves_shape_only[entries[number]] = false;
  };
  const auto is_forward = [&](const Tensor& t) {
    return before.number_of(t) != TensorNumbers::none;
  };
  for (const Node* node : sorted_nodes(open.results, is_forward)) {
    for (int i = 0; i < std::ssize(node->inputs); ++i)
      save(node->inputs[i], i < node->op->first_shape_only);
  }
  for (const Tensor& result : open.results) save(result, true);

  gradient.backward.parameters = open.parameters;
  for (Tensor& saved : std::span(gradient.backward.parameters).subspan(seeds))
    saved = make_placeholder(type_of(saved));
  gradient.backward.results = substituted(open, gradient.backward.parameters);
  return gradient;
}

}  // namespace

Function with_tapes(const Function& function, const Tapings& tapings) {
  if (tapings.empty()) return function;
  TensorNumbers numbers;
  for (int i = 0; i < std::ssize(tapings); ++i) {
    numbers.add(tapings[i].first.get(), 0, i);
    numbers.add(tapings[i].second.get(), 0, i);
  }
  std::vector<Tensors> outputs(tapings.size());
  return edited(Ordering(function), [&](const Node& node, const Tensors& inputs) {
    const int i = numbers.find(&node);
    if (i == TensorNumbers::none) return Tensors();
    if (outputs[i].empty()) outputs[i] = on_inputs(*tapings[i].second, inputs);
    return outputs[i];
  });
}

BackwardSweep::Wanted::Wanted(const Tensors& tensors) {
  for (const Tensor& tensor : tensors) numbers_.add(&node_of(tensor), output_of(tensor), 0);
}

bool BackwardSweep::Wanted::contains(const Tensor& tensor) const {
  return numbers_.find(&node_of(tensor), output_of(tensor)) != TensorNumbers::none;
}

BackwardSweep::BackwardSweep(const Ordering& ordering, const Wanted& wanted, AddedLosses losses,
                             const std::vector<bool>& active_parameters)
    : ordering_(ordering),
      wanted_(wanted),
      losses_(losses),
      active_(ordering_.tensor_count()),
      terms_(ordering_.tensor_count()) {
  const Function& function = ordering.function();
  for (std::size_t i = 0; i < function.parameters.size(); ++i) {
    const Tensor& parameter = function.parameters[i];
    active_[i] =
        is_differentiable(type_of(parameter)) &&
        ((i < active_parameters.size() && active_parameters[i]) || wanted.contains(parameter));
  }
  for (std::size_t i = 0; i < ordering_.size(); ++i) {
    const Node& node = *ordering_.nodes()[i];
    const bool depends =
        std::ranges::any_of(ordering_.inputs(i), [&](int input) { return active_[input]; }) ||
        uses_wanted_global(node);
    for (int output = 0; output < std::ssize(node.types); ++output) {
      active_[ordering_.first_output(i) + output] =
          is_differentiable(node.types[output]) &&
          (depends || wanted.contains(node.output(output)));
    }
  }
}

bool BackwardSweep::uses_wanted_global(const Node& node) const {
  return std::ranges::any_of(node.bodies, [&](const Body& body) {
    return std::ranges::any_of(sorted_nodes(body), [&](const Node* inner) {
      return is_global(*inner) ? wanted_.contains(inner->output()) : uses_wanted_global(*inner);
    });
  });
}

void BackwardSweep::add(const Tensor& tensor, const Tensor& gradient) {
  int number = ordering_.number_of(tensor);
  if (number == TensorNumbers::none) number = inner_numbers_.find(&node_of(tensor));
  if (number == TensorNumbers::none) {
    number = static_cast<int>(terms_.size());
    inner_numbers_.add(&node_of(tensor), 0, number);
    inner_globals_.push_back(tensor);
    terms_.emplace_back();
    active_.push_back(true);
  }
  add(number, gradient);
}

void BackwardSweep::add(int number, const Tensor& gradient) {
  if (gradient.defined() && active_[number]) terms_[number].push_back(gradient);
}

Tensor BackwardSweep::total(const Tensor& tensor) {
  int number = ordering_.number_of(tensor);
  if (number == TensorNumbers::none) number = inner_numbers_.find(&node_of(tensor));
  return number == TensorNumbers::none ? Tensor() : total(number);
}

Tensor BackwardSweep::total(int number) {
  Tensors& terms = terms_[number];
  if (terms.size() > 1) terms = {add_present(std::move(terms))};
  return terms.empty() ? Tensor() : terms[0];
}

void BackwardSweep::run() {
  for (std::size_t position = ordering_.size(); position-- > 0;) {
    const Node& node = *ordering_.nodes()[position];
    if (node.inputs.empty()) continue;
    const OriginScope scope(node.origin);
    Tensors gradients;
    for (int i = 0; i < std::ssize(node.types); ++i)
      gradients.push_back(total(ordering_.first_output(position) + i));
    const bool has_gradient = std::ranges::any_of(gradients, &Tensor::defined);
    const bool seeds_losses = losses_ == AddedLosses::included;
    // The carrier's own gradient cannot tell whether the loss counts: an argmax uses it and gives
    // none.
    if (seeds_losses && node.is(add_loss_op)) add(node.inputs[1], one_if_counted(node));
    if (node.op->bodies != nullptr) {
      if (has_gradient || seeds_losses) through_bodies(position, gradients);
    } else if (has_gradient) {
      through_op(position, std::move(gradients));
    }
  }
}

void BackwardSweep::through_op(std::size_t position, Tensors gradients) {
  const Node& node = *ordering_.nodes()[position];
  const std::span<const int> inputs = ordering_.inputs(position);
  std::vector<bool> needed;
  for (const int input : inputs) needed.push_back(active_[input]);
  if (std::ranges::find(needed, true) == needed.end()) return;

  // A rule needs all of its gradients once any is present.
  Tensors given;
  std::ranges::copy_if(gradients, std::back_inserter(given), &Tensor::defined);
  const Tensors outputs = node.outputs();
  for (std::size_t i = 0; given.size() > 1 && i < outputs.size(); ++i) {
    if (gradients[i].defined()) gradients[i] = or_zeros(gradients[i], outputs[i], given);
  }
  try {
    const auto rule = node.op->gradient != nullptr ? node.op->gradient : through_primitives;
    const Tensors results =
        rule({*node.op, node.attributes, node.copy_of_inputs(), outputs, gradients, needed});
    for (std::size_t i = 0; i < results.size(); ++i) add(inputs[i], results[i]);
  } catch (const Error& error) {
    throw_in_context(fmt::format("the gradient of {}", node.op->name), error);
  }
}

void BackwardSweep::through_bodies(std::size_t position, const Tensors& gradients) {
  const Node& node = *ordering_.nodes()[position];
  const TapedGradient result = node.op->bodies->differentiate(
      {node, gradients, [&](const Body& body, std::vector<bool> has_gradient) {
         return of_body(position, body, std::move(has_gradient));
       }});
  if (result.taped) tapings_.emplace_back(node.shared_from_this(), result.taped);
  for (const auto& [tensor, gradient] : result.terms) add(tensor, gradient);
}

std::vector<bool> BackwardSweep::active_parameters(std::size_t position, const Body& body,
                                                   const Ordering& ordering) const {
  std::vector<bool> active;
  for (const Link& source : body.sources)
    active.push_back(active_[ordering_.inputs(position)[source.place]]);
  const std::size_t carried = body.carried_count();
  for (bool spreads = carried > 0; spreads;) {
    const BackwardSweep sweep(ordering, wanted_, losses_, active);
    spreads = false;
    for (std::size_t i = 0; i < carried; ++i) {
      if (!active[i] && sweep.active_[ordering.results()[i]]) active[i] = spreads = true;
    }
  }
  return active;
}

BodyGradient BackwardSweep::of_body(std::size_t position, const Body& body,
                                    std::vector<bool> has_gradient) const {
  const Ordering ordering(body);
  const std::vector<bool> active = active_parameters(position, body, ordering);
  const std::size_t carried = body.carried_count();
  for (;;) {
    BackwardSweep sweep(ordering, wanted_, losses_, active);
    Function joint{body.parameters, body.results};
    std::vector<std::size_t> seeded;
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      if (!has_gradient[i] || (i < carried && !active[i])) continue;
      seeded.push_back(i);
      const Tensor& result = body.results[i];
      sweep.add(result, joint.parameters.emplace_back(make_placeholder(type_of(result))));
    }
    sweep.run();
    bool spreads = false;
    for (std::size_t i = 0; i < carried; ++i) {
      if (!has_gradient[i] && sweep.total(body.parameters[i]).defined())
        has_gradient[i] = spreads = true;
    }
    if (!spreads) return sweep.finish_body(body, std::move(joint), std::move(seeded));
  }
}

// Once this has run over `body`. `joint` is the body, with the seeds as further parameters.
BodyGradient BackwardSweep::finish_body(const Body& body, Function joint,
                                        std::vector<std::size_t> seeded) {
  const auto give = [&](const Tensor& tensor) {
    const Tensor gradient = total(tensor);
    if (gradient.defined()) joint.results.push_back(gradient);
    return gradient.defined();
  };
  std::vector<std::size_t> parameters;
  for (std::size_t i = 0; i < body.parameters.size(); ++i) {
    if (give(body.parameters[i])) {
      parameters.push_back(i);
    } else if (body.sources[i].turns == Link::Turns::carried &&
               std::ranges::binary_search(seeded, i)) {
      // Rows that take no turn still pass their gradient on.
      parameters.push_back(i);
      joint.results.push_back(never_present(type_of(body.parameters[i])));
    }
  }
  Tensors globals;
  for (const Node* node : ordering_.nodes()) {
    if (is_global(*node) && give(node->output())) globals.push_back(node->output());
  }
  std::ranges::copy_if(inner_globals_, std::back_inserter(globals), give);

  BodyGradient gradient =
      split(with_tapes(joint, tapings_), body.parameters.size(), body.results.size());
  gradient.seeded = std::move(seeded);
  gradient.parameters = std::move(parameters);
  gradient.globals = std::move(globals);
  return gradient;
}

}  // namespace switchyard::detail
