// The branches of a SwitchCase, read back from its recording, which is all that a loaded one has.
#include <switchyard/layers/branching.hpp>

#include "core/traced.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard {

using namespace detail;

namespace {

// A branch that was a function. It replays its ops on those of its inputs that it read.
struct RecordedBranch {
  Tensors call(const Tensors& inputs) const {
    check_input_count(given.values() - 1, inputs.size());
    Tensors used;
    for (const int place : places) {
      const auto masked = std::ranges::find(given.mask_positions, place);
      if (masked == given.mask_positions.end()) {
        used.push_back(with_mask(inputs[place - 1], {}));
        continue;
      }
      used.push_back(mask_of(inputs[masked - given.mask_positions.begin() - 1]));
      require(used.back().defined(), "was traced with a mask that this call lacks");
    }
    return replay_fitting(traces, used);
  }

  MaskLayout given;           // The inputs of the SwitchCase, with the index first.
  std::vector<int> places{};  // Among those, for each argument of the trace.
  std::vector<Trace> traces{};
};

class RecordedSwitch {
 public:
  explicit RecordedSwitch(const Layer& layer) : trace_(trace_of(layer)) {
    for (const Node* node : sorted_nodes(trace_.body)) {
      if (node->is(switch_op)) node_ = node;
    }
    require(node_ != nullptr && place_of(node_->inputs[0]) == 0,
            "{} kept only one branch, since its index was known while building", describe(layer));
  }

  const SwitchSpec& spec() const { return switch_spec(*node_); }

  Callable branch(std::size_t k) const {
    const Body& body = node_->bodies[k];
    if (!body.fault.empty()) return [fault = body.fault]() -> Tensor { throw ShapeError(fault); };
    const Tensors results = results_of(body);
    const Layer layer = sole_layer(results);
    return layer.defined() ? Callable(layer) : Callable(as_function(body, results));
  }

 private:
  static const Trace& trace_of(const Layer& layer) {
    const auto* traced = layer_as<TracedLayer>(layer);
    if (traced == nullptr || traced->class_name() != "SwitchCase")
      fail("{} is not a SwitchCase", describe(layer));
    require(!traced->traces().empty(), "{} has not been called yet", describe(layer));
    return traced->traces()[0];
  }

  // Goes back through the reshaping of tokens, to the switch or to a parameter.
  Tensor source_of(Tensor x) const {
    while (position_of(x) < 0 && !node_of(x).inputs.empty() && node_of(x).bodies.empty())
      x = Tensor(node_of(x).inputs[0]);
    return x;
  }

  // Among the parameters; -1 if it is none.
  int position_of(const Tensor& x) const {
    const Tensors& parameters = trace_.body.parameters;
    const auto found = std::ranges::find_if(parameters, [&](const Tensor& p) { return p.is(x); });
    return found != parameters.end() ? static_cast<int>(found - parameters.begin()) : -1;
  }

  // The flattened input of the layer that a tensor stands for; -1 if it was captured.
  int place_of(const Tensor& x) const {
    if (std::ranges::none_of(node_->inputs, [&](const Tensor& input) { return input.is(x); }))
      return -1;
    const int position = position_of(source_of(x));
    return std::cmp_less(position, trace_.arguments) ? position : -1;
  }

  // What the branch itself returned, with masks.
  Tensors results_of(const Body& body) const {
    Tensors results;
    for (const Tensor& output : trace_.outputs.restore(trace_.body.results)) {
      const Tensor& result = body.results[results.size()];
      const Node& node = node_of(result);
      // The switch has repeated a result that had no rows.
      if (node.op->name == "repeat_rows" && node.inputs[1].is(node_->inputs[0])) {
        results.push_back(node.inputs[0]);
        continue;
      }
      const Tensor mask = mask_of(output).defined() ? source_of(mask_of(output)) : Tensor();
      const bool is_own = mask.defined() && &node_of(mask) == node_;
      results.push_back(with_mask(result, is_own ? body.results[output_of(mask)] : Tensor()));
    }
    return results;
  }

  // Undefined unless the branch does nothing but call a layer on the inputs.
  Layer sole_layer(const Tensors& results) const {
    const Node& node = node_of(results[0]);
    const LayerCall* call = layer_call(node);
    if (call == nullptr || !call->keywords.empty() || call->flags.training ||
        call->flags.use_causal_mask || call->flags.return_attention_scores ||
        node.inputs.size() > call->arguments || call->outputs.values() != results.size() ||
        call->inputs.values() + 1 != trace_.inputs.values()) {
      return {};
    }
    for (int i = 0; i < std::ssize(results); ++i) {
      if (!results[i].is(node.output(i))) return {};
    }
    for (std::size_t i = 0; i < call->inputs.values(); ++i) {
      const int mask = call->inputs.mask_positions[i];
      if (std::cmp_not_equal(place_of(node.inputs[i]), i + 1) ||
          (mask < 0 ? -1 : place_of(node.inputs[mask])) != trace_.inputs.mask_positions[i + 1]) {
        return {};
      }
    }
    return call->layer;
  }

  RecordedBranch as_function(const Body& body, const Tensors& results) const {
    RecordedBranch branch{trace_.inputs};
    Trace& own = branch.traces.emplace_back(trace_);
    own.body = {};
    Tensors captures;
    for (const Tensor& parameter : body.parameters) {
      const int place = place_of(parameter);
      // A branch is not given the index, so only the repeating of results can have used it.
      if (place > 0) branch.places.push_back(place);
      (place > 0 ? own.body.parameters : captures).push_back(parameter);
    }
    own.arguments = branch.places.size();
    own.inputs = {std::vector<int>(own.arguments, -1)};
    own.body.parameters.insert(own.body.parameters.end(), captures.begin(), captures.end());
    std::tie(own.body.results, own.outputs) = MaskLayout::flatten(results);
    return branch;
  }

  const Trace& trace_;
  const Node* node_ = nullptr;
};

}  // namespace

std::vector<Branch> branches_of(const Layer& layer) {
  const RecordedSwitch recorded(layer);
  std::vector<Branch> branches;
  for (const int key : recorded.spec().keys)
    branches.emplace_back(key, recorded.branch(branches.size()));
  return branches;
}

Callable default_branch_of(const Layer& layer) {
  const RecordedSwitch recorded(layer);
  return recorded.spec().has_default ? recorded.branch(recorded.spec().keys.size()) : Callable();
}

}  // namespace switchyard
