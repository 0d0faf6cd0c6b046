#include "core/traced.hpp"

#include <switchyard/layers/core.hpp>

namespace switchyard {
namespace detail {
namespace {

bool same_known_values(const Tensor& traced, const Tensor& given) {
  const auto& before = node_of(traced).known;
  const auto& now = node_of(given).known;
  if (!before || before->size() == 0) return true;
  return now && have_equal_bytes(*before, *now);
}

// Why a trace cannot be replayed on `flat`; empty if it can.
std::string contradiction(const Trace& trace, const Tensors& flat, const MaskLayout& layout) {
  if (layout.values() != trace.inputs.values())
    return fmt::format("was traced with {} inputs, but this call has {}", trace.inputs.values(),
                       layout.values());
  if (layout != trace.inputs) return "was traced with other masks on its inputs";
  for (std::size_t i = 0; i < flat.size(); ++i) {
    const Type& before = type_of(trace.body.parameters[i]);
    const Type& now = type_of(flat[i]);
    const bool reads_sizes = trace.reads_sizes || trace.reads_values;
    bool fits = before.dtype == now.dtype &&
                (before.shape.rank() == now.shape.rank() || !(trace.reads_ranks || reads_sizes));
    for (int axis = 0; fits && reads_sizes && axis < before.shape.rank(); ++axis) {
      fits = before.shape[axis] < 0 || before.shape[axis] == now.shape[axis];
    }
    if (!fits)
      return fmt::format(
          "was traced for {} of shape {} as input {}, but this call has {} of shape {}",
          before.dtype, before.shape, i, now.dtype, now.shape);
    if (trace.reads_values && !same_known_values(trace.body.parameters[i], flat[i])) {
      return fmt::format("was traced with a constant as input {}, and folded a choice on it", i);
    }
  }
  return {};
}

// How much a trace takes for granted about its inputs.
Index known_facts(const Trace& recorded) {
  Index facts = 0;
  for (const Tensor& parameter : recorded.body.parameters) {
    facts += std::ranges::count_if(dims_of(parameter), [](Index size) { return size >= 0; });
    facts += node_of(parameter).known ? 1 : 0;
  }
  return facts;
}

}  // namespace

Tensors all_handles(const LayerCall& call, const Tensors& flat) {
  Tensors handles = call.inputs.restore(flat);
  handles.insert(handles.end(), flat.begin() + static_cast<Index>(call.arguments), flat.end());
  return handles;
}

std::pair<Tensors, MaskLayout> all_positional(const LayerCall& call, const Tensors& flat) {
  return MaskLayout::flatten(all_handles(call, flat));
}

std::vector<Trace> traces_of_calls(const Nodes& calls) {
  std::vector<Trace> traces;
  for (const Node* node : calls) {
    const LayerCall& call = *layer_call(*node);
    const auto [parameters, layout] = all_positional(call, node->bodies[0].parameters);
    traces.push_back({{parameters, node->bodies[0].results}, layout, call.outputs});
  }
  std::ranges::stable_sort(traces, std::greater(), known_facts);
  return traces;
}

TracedLayer::TracedLayer(std::string class_name, Callable function, const LayerOptions& options)
    : BuiltinLayer(options), class_name_(std::move(class_name)), function_(std::move(function)) {
  require(function_.defined(), "{}: the function is empty", class_name_);
}

TracedLayer::TracedLayer(std::string class_name, std::vector<Trace> traces,
                         const LayerOptions& options)
    : BuiltinLayer(options), class_name_(std::move(class_name)), traces_(std::move(traces)) {
  require(!traces_.empty(), "{}: no ops were recorded", class_name_);
}

Tensors TracedLayer::record(const Tensors& inputs) {
  Trace recorded;
  Tensors flat;
  std::tie(flat, recorded.inputs) = MaskLayout::flatten(inputs);
  recorded.arguments = flat.size();
  const StaticReads before = static_reads();
  recorded.body = trace(flat, [&] {
    Tensors results;
    std::tie(results, recorded.outputs) = MaskLayout::flatten(function_(inputs));
    return results;
  });
  recorded.reads_ranks = static_reads().ranks != before.ranks;
  recorded.reads_sizes = static_reads().sizes != before.sizes;
  recorded.reads_values = static_reads().values != before.values;
  function_ = {};
  traces_.push_back(recorded);
  return recorded.outputs.restore(recorded.body.results);
}

Tensors TracedLayer::call(const Tensors& inputs) {
  return traces_.empty() ? record(inputs) : replay_fitting(traces_, inputs);
}

Tensors replay_fitting(const std::vector<Trace>& traces, const Tensors& inputs) {
  auto [arguments, layout] = MaskLayout::flatten(inputs);
  for (const Trace& recorded : traces) {
    if (!contradiction(recorded, arguments, layout).empty()) continue;
    // A trace that holds this one relies on the same facts.
    static_reads().ranks += recorded.reads_ranks ? 1 : 0;
    static_reads().sizes += recorded.reads_sizes ? 1 : 0;
    static_reads().values += recorded.reads_values ? 1 : 0;
    const Tensors& parameters = recorded.body.parameters;
    arguments.insert(arguments.end(), parameters.begin() + std::ssize(arguments), parameters.end());
    return recorded.outputs.restore(replay(recorded.body, arguments));
  }
  throw Error(contradiction(traces[0], arguments, layout));
}

}  // namespace detail

using namespace detail;

layers::Lambda::Lambda(Callable function, LayerOptions options)
    : Layer(configured<TracedLayer>("Lambda", std::move(function), std::move(options))) {}

}  // namespace switchyard
