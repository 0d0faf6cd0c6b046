#include "onnx/document.hpp"

#include <ranges>
#include <set>

namespace switchyard::detail::to_onnx {
namespace {

Graph* holder_of_both(Graph* a, Graph* b) {
  while (a != b) {
    Graph*& deeper = a->depth > b->depth ? a : b;
    deeper = deeper->outer;
  }
  return a;
}

// `readers` has for each wire the innermost graph that holds all its readers, if it has any.
void prune(Graph& graph, std::vector<Graph*>& readers) {
  const auto read = [&](Wire wire) {
    if (!wire.defined()) return;
    Graph*& reader = readers[wire.id];
    reader = reader == nullptr ? &graph : holder_of_both(reader, &graph);
  };
  for (const Port& output : graph.outputs) read(output.wire);
  std::vector<Step> needed;
  for (Step& step : graph.steps | std::views::reverse) {
    if (std::ranges::none_of(step.outputs, [&](Wire wire) { return readers[wire.id] != nullptr; }))
      continue;
    std::ranges::for_each(step.inputs, read);
    for (const Setting& setting : step.settings) {
      if (const auto* inner = std::get_if<Graph*>(&setting.value)) prune(**inner, readers);
    }
    needed.push_back(std::move(step));
  }
  std::ranges::reverse(needed);
  graph.steps = std::move(needed);
}

}  // namespace

void tidy(Document& document) {
  std::vector<Graph*> readers(document.sources.size());
  prune(document.graphs[0], readers);
  std::set<std::string> ports;
  for (const Source& source : document.sources) ports.insert(source.name);
  for (int id = 0; id < std::ssize(readers); ++id) {
    Source& source = document.sources[id];
    // An engine hands each If all that its branches read from outside, taken or not.
    if (source.constant && readers[id] != nullptr) readers[id]->constants.push_back(id);
    if (!source.name.empty()) continue;
    source.name = fmt::format("{}{}", source.constant ? "constant" : "value", id);
    while (ports.contains(source.name)) source.name += '_';
  }
}

}  // namespace switchyard::detail::to_onnx
