#include "ops/listing.hpp"

#include <limits>

#include "core/escaped.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/loop/loop.hpp"
#include "ops/registry.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

void check_listed_inputs(const OpDef& op, const Tensors& inputs) {
  // Only the pass that fuses gives a product a bias.
  require(op.epilogue == nullptr || inputs.size() == 2, "{} cannot take {} inputs", op.name,
          inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool is_optional =
        i < std::numeric_limits<unsigned>::digits && (op.optional_inputs >> i & 1U) != 0;
    require(is_optional || !type_of(inputs[i]).is_left_out(), "{} needs its input {}", op.name, i);
  }
}

}  // namespace

const OpDef* find_listed_op(std::string_view name) {
  return name == switch_op.name ? &switch_op : name == loop_op.name ? &loop_op : find_op(name);
}

SavedAttributes saved_attributes(const Node& node) {
  return node.op->saved != nullptr ? node.op->saved->write(node.attributes) : SavedAttributes();
}

Attributes read_attributes(const OpDef& op, SavedAttributes lists) {
  if (op.saved == nullptr) return {};
  return in_context(op.name, [&] { return op.saved->read(std::move(lists)); });
}

Numbers ListWriter::write(const Function& function, const WriteNode& write) {
  return write_with(function, {}, write);
}

Numbers ListWriter::write_body(const Node& node, const Body& body, const WriteNode& write) {
  const Index own = node.is(loop_op) ? std::ssize(loop_operands(node, node.copy_of_inputs())) : 0;
  return write_with(body, {body.parameters.begin(), body.parameters.begin() + own}, write);
}

Numbers ListWriter::write_with(const Function& function, Tensors own, const WriteNode& write) {
  const std::size_t first = count_;
  for (const Tensor& parameter : own) add_parameter(parameter);
  for (const Node* node : sorted_nodes(function)) {
    if (numbers_.contains(node->output()) && is_global(*node)) continue;
    write(*node);
    for (const Tensor& output : node->outputs()) {
      if (numbers_.emplace(output, count_++).second) own.push_back(output);
    }
  }
  Numbers results = numbers_of(function.results);
  for (const Tensor& tensor : own) numbers_.erase(tensor);
  count_ = first;
  return results;
}

Numbers ListWriter::numbers_of(const Tensors& tensors) const {
  Numbers list;
  for (const Tensor& tensor : tensors) list.push_back(numbers_.at(tensor));
  return list;
}

Numbers ListWriter::inputs_of(const Node& node) const {
  if (node.is(switch_op)) return numbers_of({node.inputs[0]});
  if (!node.is(loop_op)) return numbers_of(node.copy_of_inputs());
  Tensors inputs = loop_operands(node, node.copy_of_inputs());
  inputs.insert(inputs.begin(), node.inputs[1]);
  return numbers_of(inputs);
}

Tensors ListReader::inputs_at(const Numbers& numbers) const {
  Tensors list;
  for (const std::size_t number : numbers) {
    require(number < tensors_.size(), "refers to tensor {} before it is made", number);
    list.push_back(tensors_[number]);
  }
  return list;
}

Tensors ListReader::results_at(const Numbers& numbers) const {
  Tensors results = inputs_at(numbers);
  for (const Tensor& result : results)
    require(!type_of(result).is_left_out(), "a result cannot be left out");
  return results;
}

Tensors ListReader::make(const OpDef& op, Tensors inputs, Attributes attributes,
                         const ListedBodies& bodies) {
  check_listed_inputs(op, inputs);
  if (op.bodies != nullptr) return make_with_bodies(op, inputs, attributes, bodies);
  if (&op != &update_op) return apply_multi(op, std::move(inputs), std::move(attributes));
  require(inputs.size() == 3, "an update cannot take {} inputs", inputs.size());
  const auto [kind, momentum] = attributes.as<UpdateSpec>();
  return {with_update(inputs[0], inputs[1], inputs[2], momentum, kind)};
}

Tensors ListReader::make_with_bodies(const OpDef& op, const Tensors& inputs,
                                     const Attributes& attributes, const ListedBodies& bodies) {
  const std::size_t outer = tensors_.size();
  const auto read = [&](std::size_t body, const Tensors& own) {
    add(own);
    Tensors results = bodies.read(body);
    tensors_.resize(outer);
    return results;
  };
  if (&op == &loop_op) {
    require(!inputs.empty() && bodies.faults.size() == 1, "a loop needs a limit and one body");
    return make_loop(attributes.as<LoopSpec>(), inputs[0], {inputs.begin() + 1, inputs.end()},
                     [&](const Tensors& own) { return read(0, own); });
  }
  const auto& spec = attributes.as<SwitchSpec>();
  require(inputs.size() == 1 && bodies.faults.size() == spec.branch_count(),
          "a switch does not match its keys");
  std::vector<std::string> faults;
  for (const std::string& fault : bodies.faults) faults.push_back(escaped_controls(fault));
  return restore_switch(inputs[0], spec, faults, [&](std::size_t k) { return read(k, {}); });
}

}  // namespace switchyard::detail
