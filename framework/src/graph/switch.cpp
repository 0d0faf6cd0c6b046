#include "graph/switch.hpp"

#include <set>
#include <switchyard/ops/arrays.hpp>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {

const OpDef switch_op{.name = "switch", .max_inputs = any_count};
const OpDef switch_gradient_op{
    .name = "switch_gradient", .max_inputs = any_count, .flags = is_internal};

namespace {

constexpr std::size_t spec_header = 3;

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

Function trace_branch(const Tensor& index, const SwitchSpec& spec, std::size_t branch,
                      const std::function<Tensors(std::size_t)>& build) {
  return in_context("branch " + spec.label(branch), [&] {
    Function body = trace({}, [&] {
      Tensors results = build(branch);
      require(!results.empty(), "returns no tensor");
      return spec.per_row ? with_rows(std::move(results), index) : results;
    });
    if (spec.per_row) {
      for (const Tensor& captured : body.parameters) is_gathered(dims_of(captured), dims_of(index));
    }
    return body;
  });
}

std::vector<Type> result_types(const std::vector<Function>& bodies, const SwitchSpec& spec) {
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

Tensors assemble(const Tensor& index, const SwitchSpec& spec, std::vector<Function> bodies,
                 std::shared_ptr<SwitchFaults> faults) {
  Tensors inputs{index};
  TensorSet seen{index};
  for (const Function& body : bodies) {
    for (const Tensor& captured : body.parameters) {
      if (seen.insert(captured).second) inputs.push_back(captured);
    }
  }
  const auto node = new_node(switch_op, std::move(inputs));
  node->types = result_types(bodies, spec);
  node->attributes = spec.to_attributes();
  node->bodies = std::move(bodies);
  node->payload = std::move(faults);
  return node->outputs();
}

// Makes every body return the mask of its result `i`, which is all true where it gave none. False
// if no body has one, or if the results differ in rank, so that one mask cannot fit them all.
bool return_masks(std::vector<Function>& bodies, const std::vector<Tensors>& masks, std::size_t i) {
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
  const std::optional<Array>& known = node_of(index).known;
  if (!known || spec.per_row) return std::nullopt;
  const int key = known->item<int>();
  const auto found = std::ranges::find(spec.keys, key);
  if (found == spec.keys.end() && !spec.has_default) return std::nullopt;
  if (!node_of(index).is(constant_op)) ++static_reads().values;
  return found - spec.keys.begin();
}

}  // namespace

SwitchSpec SwitchSpec::from(const Attributes& attributes) {
  SwitchSpec spec{.has_default = attributes.integer(0) != 0,
                  .per_row = attributes.integer(1) != 0,
                  .style = static_cast<Style>(std::clamp<Index>(attributes.integer(2), 0, 2)),
                  .name = attributes.text};
  for (std::size_t i = spec_header; i < attributes.ints.size(); ++i) {
    spec.keys.push_back(static_cast<int>(attributes.ints[i]));
  }
  return spec;
}

Attributes SwitchSpec::to_attributes() const {
  Attributes attributes{.ints = {has_default, per_row, static_cast<Index>(style)}, .text = name};
  attributes.ints.insert(attributes.ints.end(), keys.begin(), keys.end());
  return attributes;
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
  if (!node.attributes.text.empty()) return node.attributes.text;
  if (node.origin) return *node.origin;
  constexpr std::array names = {"switch_case", "cond", "case_of"};
  return names.at(node.attributes.integer(2));
}

bool chooses_per_row(const Dims& shape) {
  const bool is_column = shape.rank() == 1 || (shape.rank() == 2 && shape[1] == 1);
  if (shape.rank() == 0 || (is_column && shape[0] == 1)) return false;
  require(is_column && shape[0] < 0,
          "the choice has shape {}, but must be (), (1,) or (1, 1) for the batch, or (None,) or "
          "(None, 1) for each row; to choose element by element, use ops::where",
          shape);
  require(is_rows(shape[0]),
          "the first axis of the choice, of shape {}, does not derive from the batch axis", shape);
  return true;
}

bool is_gathered(const Dims& tensor, const Dims& index) {
  if (tensor.rank() == 0) return false;
  const bool rows_elsewhere =
      tensor.ranked() && std::any_of(tensor.begin() + 1, tensor.end(), is_rows);
  require(tensor.ranked() && !rows_elsewhere && (tensor[0] >= 0 || tensor[0] == index[0]),
          "cannot tell which entries of a tensor of shape {} belong to each row of the index; "
          "give it the index's rows on its first axis only, or a fixed first dimension",
          tensor);
  return tensor[0] < 0;
}

Tensors make_switch(const Tensor& index, const SwitchSpec& spec,
                    const std::function<Tensors(std::size_t)>& build) {
  check_choice(index, spec);
  if (const auto branch = known_branch(index, spec)) return build(*branch);
  if (const auto& known = node_of(index).known) spec.refuse(known->item<int>(), -1);
  std::vector<Function> bodies;
  std::vector<Tensors> masks(spec.branch_count());
  for (std::size_t k = 0; k < spec.branch_count(); ++k) {
    // Masks are traced as further results, so that what they capture is found.
    Function body = trace_branch(index, spec, k, [&](std::size_t branch) {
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
  Tensors outputs = assemble(index, spec, std::move(bodies), nullptr);
  for (std::size_t i = 0; i < masked.size(); ++i)
    outputs[masked[i]] = with_mask(outputs[masked[i]], outputs[count + i]);
  outputs.resize(count);
  return outputs;
}

Tensors remake_switch(const Node& node, const Tensor& index,
                      const std::function<Tensors(std::size_t)>& build) {
  const SwitchSpec spec = SwitchSpec::from(node.attributes);
  check_choice(index, spec);
  const auto rebuild = [&](std::size_t k) {
    if (node.bodies[k].results.empty()) {
      throw Error(static_cast<const SwitchFaults&>(*node.payload).messages[k]);
    }
    return build(k);
  };
  if (const auto branch = known_branch(index, spec)) return rebuild(*branch);
  std::vector<Function> bodies(spec.branch_count());
  auto faults = std::make_shared<SwitchFaults>();
  faults->messages.resize(bodies.size());
  std::size_t broken = 0;
  for (std::size_t k = 0; k < bodies.size(); ++k) {
    try {
      bodies[k] = trace_branch(index, spec, k, rebuild);
    } catch (const Error& error) {
      if (++broken == bodies.size()) throw;
      faults->messages[k] = error.what();
    }
  }
  return assemble(index, spec, std::move(bodies), std::move(faults));
}

Tensors clone_switch(const Node& node, const Tensors& inputs, const Rewrite& rewrite) {
  TensorMap<Tensor> copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) copies[node.inputs[i]] = inputs[i];
  return remake_switch(node, inputs[0], [&](std::size_t k) {
    Tensors arguments;
    for (const Tensor& captured : node.bodies[k].parameters)
      arguments.push_back(copies.at(captured));
    return replay(node.bodies[k], arguments, rewrite);
  });
}

}  // namespace switchyard::detail
