#include "ops/switch/switch.hpp"

#include <set>
#include <switchyard/ops/arrays.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/reversal.hpp"
#include "ops/switch/rules.hpp"

namespace switchyard::detail {
namespace {

using BranchBuilder = std::function<Tensors(std::size_t)>;

void check_choice(const Tensor& index, const SwitchSpec& spec) {
  require(index.dtype() == int32, "the index must be int32, got {}; see ops::cast", index.dtype());
  require(chooses_per_row(dims_of(index)) == spec.per_row,
          "was traced to choose for each {}, but this index has shape {}",
          spec.per_row ? "row" : "batch", dims_of(index));
  require(spec.branch_count() > 0, "needs at least one branch");
  std::set<int> seen;
  for (const int key : spec.keys) require(seen.insert(key).second, "two branches have key {}", key);
}

// Gives every result of a per-row branch the branch's rows.
Tensors with_rows(Tensors results, const Tensor& index) {
  for (Tensor& result : results) {
    if (!is_gathered(dims_of(result), dims_of(index))) result = repeat_rows(result, index);
  }
  return results;
}

Body trace_branch(const Tensor& index, const SwitchSpec& spec, std::size_t branch,
                  const BranchBuilder& build) {
  return in_context("branch " + spec.label(branch), [&] {
    Body body{trace({}, [&] {
      Tensors results = build(branch);
      require(!results.empty(), "returns no tensor");
      return spec.per_row ? with_rows(std::move(results), index) : results;
    })};
    for (const Tensor& captured : body.parameters)
      body.sources.push_back({0, spec.per_row && is_gathered(dims_of(captured), dims_of(index))});
    return body;
  });
}

std::vector<Type> result_types(const std::vector<Body>& bodies, const SwitchSpec& spec) {
  std::vector<Type> types;
  std::size_t first = 0;
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    const Tensors& results = bodies[k].results;
    if (results.empty()) continue;
    if (types.empty()) {
      first = k;
      for (const Tensor& result : results) types.push_back({result.dtype(), dims_of(result)});
    }
    const auto agree = [&](bool holds, const auto& got, const auto& wanted, const char* unit) {
      if (holds) return;
      fail("branch {0} returns {1}{4}, but branch {2} returns {3}{4}", spec.label(k), got,
           spec.label(first), wanted, unit);
    };
    agree(results.size() == types.size(), results.size(), types.size(), " tensors");
    for (std::size_t i = 0; i < types.size(); ++i) {
      const Dims& shape = dims_of(results[i]);
      Dims& common = types[i].shape;
      agree(results[i].dtype() == types[i].dtype, results[i].dtype(), types[i].dtype, "");
      agree(!spec.per_row || compatible(shape, common), shape, common, "");
      common = common_shape(common, shape);
    }
  }
  return types;
}

Tensors assemble(const Tensor& index, const SwitchSpec& spec, std::vector<Body> bodies) {
  BodyInputs inputs(index);
  for (Body& body : bodies) {
    for (std::size_t i = 0; i < body.parameters.size(); ++i)
      body.sources[i].place = inputs.place_of(body.parameters[i]);
    for (int i = 0; i < std::ssize(body.results); ++i) body.targets.push_back({i, spec.per_row});
  }
  const auto node = new_node(switch_op, inputs.list());
  for (const Type& type : checking_shapes([&] { return result_types(bodies, spec); }))
    node->types.push_back(type);
  node->attributes = spec;
  node->bodies = std::move(bodies);
  return node->outputs();
}

// Makes every body return the mask of its result `i`, which is all true where it gave none. False
// if no body has one, or if the results differ in rank, so that one mask cannot fit them all.
bool return_masks(std::vector<Body>& bodies, const std::vector<Tensors>& masks, std::size_t i) {
  const auto masked =
      std::ranges::find_if(masks, [&](const Tensors& own) { return own[i].defined(); });
  if (masked == masks.end()) return false;
  const int mask_rank = dims_of((*masked)[i]).rank();
  const int rank = dims_of(bodies[0].results[i]).rank();
  const auto has_rank = [&](const Function& body) {
    return dims_of(body.results[i]).rank() == rank;
  };
  if (mask_rank < 0 || mask_rank > rank || !std::ranges::all_of(bodies, has_rank)) return false;
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    Tensors& results = bodies[k].results;
    ops::Extents shape;
    for (int axis = 0; axis < mask_rank; ++axis) shape.emplace_back(dim(results[i], axis));
    results.push_back(masks[k][i].defined() ? masks[k][i] : ops::ones(shape, boolean));
  }
  return true;
}

std::optional<std::size_t> known_branch(const Tensor& index, const SwitchSpec& spec) {
  const auto& known = node_of(index).known;
  if (!known || spec.per_row) return std::nullopt;
  const int key = known->item<int>();
  const auto found = std::ranges::find(spec.keys, key);
  if (found == spec.keys.end() && !spec.has_default) return std::nullopt;
  if (!node_of(index).is(constant_op)) ++static_reads().values;
  return found - spec.keys.begin();
}

enum class NewFaults : bool { thrown, deferred };

Tensors rebuild(const Tensor& index, const SwitchSpec& spec, std::vector<std::string> faults,
                NewFaults new_faults, const BranchBuilder& build) {
  checking_shapes([&] { check_choice(index, spec); });
  if (const auto branch = known_branch(index, spec)) {
    if (!faults[*branch].empty()) throw ShapeError(faults[*branch]);
    return build(*branch);
  }
  std::vector<Body> bodies(faults.size());
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    try {
      if (faults[k].empty()) bodies[k] = trace_branch(index, spec, k, build);
    } catch (const ShapeError& error) {
      if (new_faults == NewFaults::thrown) throw;
      faults[k] = error.what();
    }
    bodies[k].fault = faults[k];
  }
  if (std::ranges::count(faults, "") == 0) throw ShapeError(faults.back());
  return assemble(index, spec, std::move(bodies));
}

// The bodies were valid once, so one that the new shapes break fails only if it is taken.
Tensors remake_switch(const Node& node, const Tensors& inputs, const BodyBuilder& build) {
  std::vector<std::string> faults;
  for (const Body& body : node.bodies) faults.push_back(body.fault);
  return rebuild(inputs[0], switch_spec(node), std::move(faults), NewFaults::deferred,
                 [&](std::size_t k) {
                   Tensors arguments;
                   for (const Link& source : node.bodies[k].sources)
                     arguments.push_back(inputs[source.place]);
                   return build(node.bodies[k], arguments);
                 });
}

TapedGradient differentiate_switch(const BodyBackward& backward) {
  return reverse_links(backward, switch_gradient_op, backward.node.attributes);
}

bool switch_splits_rows(const Node& node) { return switch_spec(node).per_row; }

constexpr BodyRules rules{.remake = remake_switch,
                          .differentiate = differentiate_switch,
                          .make_runner = make_switch_runner,
                          .splits_rows = switch_splits_rows,
                          .own_inputs = 1};

}  // namespace

// Whether the bodies treat rows apart is asked of their own ops.
constinit const OpDef switch_op{.name = "switch",
                                .max_inputs = any_count,
                                .saved = &saved_as<SwitchSpec>,
                                .row_wise = always_row_wise,
                                .bodies = &rules};

constinit const OpDef switch_gradient_op{.name = "switch_gradient",
                                         .max_inputs = any_count,
                                         .flags = is_internal,
                                         .row_wise = never_row_wise,
                                         .bodies = &rules};

void SwitchSpec::fields(AttributeFields& f) {
  f(has_default);
  f(per_row);
  f.choice(style, Style::cases);
  f.rest(keys);
  f(name);
}

std::string SwitchSpec::label(std::size_t branch) const {
  if (branch >= keys.size()) return "default";
  if (style == Style::boolean) return keys[branch] != 0 ? "true" : "false";
  return std::to_string(keys[branch]);
}

void SwitchSpec::refuse(Index index, Index row) const {
  const std::string place = row < 0 ? "" : fmt::format(" in row {}", row);
  if (style == Style::cases) fail("no predicate is true{}, and there is no default", place);
  fail("index {}{} has no branch, and there is no default", index, place);
}

std::string switch_name(const Node& node) {
  const SwitchSpec& spec = switch_spec(node);
  if (!spec.name.empty()) return spec.name;
  if (node.origin) return *node.origin;
  constexpr std::array names = {"switch_case", "cond", "case_of"};
  return names.at(static_cast<std::size_t>(spec.style));
}

bool chooses_per_row(const Dims& shape) {
  const bool is_column = shape.rank() == 1 || (shape.rank() == 2 && shape[1] == 1);
  if (shape.rank() == 0 || (is_column && shape[0] == 1)) return false;
  require(is_column && shape[0] < 0,
          "the choice has shape {}, but must be (), (1,) or (1, 1) for the batch, or (None,) or "
          "(None, 1) for each row; {}",
          shape,
          is_column ? "for each row of a fixed batch, pass what the choice and the branches read "
                      "through ops::as_rows, or use SwitchCase with per_token"
                    : "to choose for each token, use SwitchCase with per_token, and for each "
                      "element, ops::where");
  require(is_rows(shape[0]),
          "the first axis of the choice, of shape {}, does not derive from the batch axis; "
          "ops::as_rows makes it that",
          shape);
  return true;
}

Tensors make_switch(const Tensor& index, const SwitchSpec& spec, const BranchBuilder& build) {
  check_choice(index, spec);
  if (const auto branch = known_branch(index, spec)) return build(*branch);
  if (const auto& known = node_of(index).known) spec.refuse(known->item<int>(), -1);
  std::vector<Body> bodies;
  std::vector<Tensors> masks(spec.branch_count());
  for (std::size_t k = 0; k < spec.branch_count(); ++k) {
    // Masks are traced as further results, so that what they capture is found.
    Body body = trace_branch(index, spec, k, [&](std::size_t branch) {
      Tensors results = build(branch);
      for (const Tensor& result : results) masks[k].push_back(mask_of(result));
      std::ranges::copy_if(masks[k], std::back_inserter(results), &Tensor::defined);
      return results;
    });
    auto traced = body.results.begin() + std::ssize(masks[k]);
    for (Tensor& mask : masks[k]) {
      if (mask.defined()) mask = *traced++;
    }
    body.results.resize(masks[k].size());
    bodies.push_back(std::move(body));
  }
  const std::size_t count = result_types(bodies, spec).size();
  std::vector<std::size_t> masked;
  for (std::size_t i = 0; i < count; ++i) {
    if (return_masks(bodies, masks, i)) masked.push_back(i);
  }
  Tensors outputs = assemble(index, spec, std::move(bodies));
  for (std::size_t i = 0; i < masked.size(); ++i)
    outputs[masked[i]] = with_mask(outputs[masked[i]], outputs[count + i]);
  outputs.resize(count);
  return outputs;
}

Tensors restore_switch(const Tensor& index, const SwitchSpec& spec,
                       const std::vector<std::string>& faults, const BranchBuilder& build) {
  return rebuild(index, spec, faults, NewFaults::thrown, build);
}

}  // namespace switchyard::detail
