#include "ops/control_flow.hpp"

#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard {
namespace detail {
namespace {

void infer_first_true(Inference& in) {
  require(std::ssize(in.attributes<FirstTrueSpec>().numbers) == in.count(),
          "needs a number for each predicate");
  in.outputs[0] = {int32, {}};
  for (int i = 0; i < in.count(); ++i) {
    const Dims& shape = in.shape(i);
    require(in.dtype(i) == boolean, "a predicate must be bool, got {}", in.dtype(i));
    const Index rows = shape.rank() == 0 ? 1 : shape[0];
    require(compatible(shape, Dims::filled(shape.rank(), 1)) || compatible(shape, {rows}) ||
                compatible(shape, {rows, 1}),
            "a predicate cannot have shape {}", shape);
    if (shape.rank() > 0) in.outputs[0].shape = broadcast(in.outputs[0].shape, {rows});
  }
}

void first_true_kernel(Kernel& k) {
  const auto& [is_exclusive, numbers] = k.attributes<FirstTrueSpec>();
  for (Index row = 0; row < k.out(0).size; ++row) {
    int& chosen = k.out(0).as<int>()[row] = -1;
    for (int i = 0; i < k.count() && (chosen < 0 || is_exclusive); ++i) {
      if (!k.in(i).as<bool>()[k.in(i).size == 1 ? 0 : row]) continue;
      require(chosen < 0, "the cases are exclusive, but predicates {} and {} are both true", chosen,
              numbers[i]);
      chosen = numbers[i];
    }
  }
}

constinit const OpDef first_true_op{.name = "first_true",
                                    .max_inputs = any_count,
                                    .saved = &saved_as<FirstTrueSpec>,
                                    .infer = infer_first_true,
                                    .kernel = first_true_kernel,
                                    .gradient = no_gradient,
                                    .row_wise = always_row_wise};

std::string context_for(const char* kind, const std::string& name) {
  return name.empty() ? kind : fmt::format("{} \"{}\"", kind, name);
}

Tensor only(const Tensors& results, const char* kind) {
  require(results.size() == 1, "{0}: the branches return {1} tensors; use ops::multi::{0}", kind,
          results.size());
  return results[0];
}

void check_predicate(const Tensor& predicate) {
  require(predicate.dtype() == boolean, "a predicate must be bool, got {}", predicate.dtype());
  chooses_per_row(dims_of(predicate));
}

Tensors choose_case(const std::vector<ops::Case>& cases, const Callable& otherwise,
                    const ops::CaseOptions& options) {
  SwitchSpec spec{
      .has_default = otherwise.defined(), .style = SwitchSpec::Style::cases, .name = options.name};
  Tensors predicates;
  int surely_true = -1;
  for (int i = 0; i < std::ssize(cases) && (surely_true < 0 || options.exclusive); ++i) {
    const Tensor& predicate = cases[i].predicate;
    check_predicate(predicate);
    if (const auto& known = node_of(predicate).known) {
      ++static_reads().values;
      if (!known->item<bool>()) continue;
      require(surely_true < 0, "the cases are exclusive, but predicates {} and {} are both true",
              surely_true, i);
      surely_true = i;
    }
    predicates.push_back(predicate);
    spec.keys.push_back(i);
  }
  const FirstTrueSpec attributes{options.exclusive, spec.keys};
  if (surely_true >= 0) spec.has_default = false;
  if (surely_true >= 0 && options.exclusive) spec.keys = {surely_true};
  if (spec.branch_count() == 0) spec.refuse(-1, -1);
  const Tensor index =
      predicates.empty() ? scalar(-1, int32) : apply(first_true_op, predicates, attributes);
  spec.per_row = chooses_per_row(dims_of(index));
  return make_switch(index, spec, [&](std::size_t k) {
    return (k < spec.keys.size() ? cases[spec.keys[k]].branch : otherwise)({});
  });
}

}  // namespace

Tensors switch_on(const Tensor& index, const Branches& branches, const Callable& default_branch,
                  const Tensors& arguments, const std::string& name) {
  const std::vector<Branch>& list = parts_of(branches);
  SwitchSpec spec{.has_default = default_branch.defined(),
                  .per_row = chooses_per_row(dims_of(index)),
                  .name = name};
  for (const Branch& branch : list) {
    const std::optional<int>& key = parts_of(branch).key;
    require(key.has_value() == parts_of(list[0]).key.has_value(),
            "give every branch a key, or none");
    spec.keys.push_back(key.value_or(static_cast<int>(spec.keys.size())));
  }
  return make_switch(index, spec, [&](std::size_t k) {
    return (k < list.size() ? parts_of(list[k]).callable : default_branch)(arguments);
  });
}

std::vector<int> possible_cases(const Tensor& index,
                                const std::function<std::optional<bool>(const Tensor&)>& truth) {
  const Node& node = node_of(index);
  if (!node.is(first_true_op)) return {};
  const auto& [is_exclusive, numbers] = node.attributes.as<FirstTrueSpec>();
  std::vector<int> cases;
  bool one_is_true = false;
  // Exclusive cases stay, so that a second true predicate is still an error.
  for (std::size_t i = 0; i < numbers.size() && (!one_is_true || is_exclusive); ++i) {
    const std::optional<bool> holds = truth(node.inputs[i]);
    if (holds.value_or(true)) cases.push_back(numbers[i]);
    one_is_true = one_is_true || holds.value_or(false);
  }
  if (!one_is_true) cases.push_back(-1);
  return cases;
}

OpList control_flow_ops() { return {&first_true_op}; }

}  // namespace detail

using namespace detail;

Tensors ops::multi::switch_case(const Tensor& index, const Branches& branches,
                                const Callable& default_branch, const SwitchOptions& options) {
  return in_context(context_for("switch_case", options.name),
                    [&] { return switch_on(index, branches, default_branch, {}, options.name); });
}

Tensors ops::multi::cond(const Tensor& predicate, const Callable& if_true, const Callable& if_false,
                         const SwitchOptions& options) {
  return in_context(context_for("cond", options.name), [&] {
    check_predicate(predicate);
    const SwitchSpec spec{.keys = {1, 0},
                          .per_row = chooses_per_row(dims_of(predicate)),
                          .style = SwitchSpec::Style::boolean,
                          .name = options.name};
    return make_switch(cast(predicate, int32), spec,
                       [&](std::size_t k) { return (k == 0 ? if_true : if_false)({}); });
  });
}

Tensors ops::multi::case_of(const std::vector<Case>& cases, const Callable& default_branch,
                            const CaseOptions& options) {
  return in_context(context_for("case_of", options.name),
                    [&] { return choose_case(cases, default_branch, options); });
}

Tensor ops::switch_case(const Tensor& index, const Branches& branches,
                        const Callable& default_branch, const SwitchOptions& options) {
  return only(multi::switch_case(index, branches, default_branch, options), "switch_case");
}

Tensor ops::cond(const Tensor& predicate, const Callable& if_true, const Callable& if_false,
                 const SwitchOptions& options) {
  return only(multi::cond(predicate, if_true, if_false, options), "cond");
}

Tensor ops::case_of(const std::vector<Case>& cases, const Callable& default_branch,
                    const CaseOptions& options) {
  return only(multi::case_of(cases, default_branch, options), "case_of");
}

}  // namespace switchyard
