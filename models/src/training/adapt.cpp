// Model::adapt: runs the data up to each preprocessing layer in turn.
#include <switchyard/settings.hpp>

#include "compiler/compile.hpp"
#include "feeding/batches.hpp"
#include "graph/function.hpp"
#include "model/model_impl.hpp"
#include "preprocessing/adaptable.hpp"

namespace switchyard {
namespace {

using namespace detail;

bool holds_adaptable(const Layer& layer) {
  bool found = false;
  visit_layers(layer, [&](const Layer& inner) { found |= layer_as<Adaptable>(inner) != nullptr; });
  return found;
}

// What the calls of each such layer are given, also inside other layers, in the order of the data.
class AdaptableCalls {
 public:
  struct Entry {
    Layer layer;
    Tensors inputs;
  };

  explicit AdaptableCalls(const Function& graph) { open(graph, graph.parameters); }

  const std::vector<Entry>& entries() const { return entries_; }
  auto find(const Layer& layer) {
    return std::ranges::find_if(entries_, [&](const Entry& one) { return one.layer.is(layer); });
  }
  bool has(const Layer& layer) { return find(layer) != entries_.end(); }

 private:
  Tensors open(const Function& graph, const Tensors& arguments) {
    return replay(graph, arguments, [&](const Node& node, Tensors inputs) {
      const LayerCall* call = layer_call(node);
      if (call != nullptr && layer_as<Adaptable>(call->layer) != nullptr) {
        if (!has(call->layer)) entries_.push_back({call->layer, {}});
        find(call->layer)->inputs.push_back(inputs[0]);
      } else if (call != nullptr && holds_adaptable(call->layer)) {
        return open(node.bodies[0], inputs);
      }
      return clone_node(node, std::move(inputs));
    });
  }

  std::vector<Entry> entries_;
};

void adapt_to_results(Adaptable& layer, const Function& graph, Batches& batches) {
  Executor executor(compile(graph, {.keeps_added_losses = false, .threads = num_threads()}),
                    num_threads());
  layer.adapt([&](const auto& take) {
    for (Index batch = 0; batch < batches.count(); ++batch) {
      executor.run(batches.load(batches.rows_of(batch), executor.threads()).bind(executor, {}));
      for (std::size_t i = 0; i < graph.results.size(); ++i) take(borrow_array(executor.result(i)));
    }
  });
}

}  // namespace

void Model::adapt(const Feed& x) const {
  const ModelGraph& graph = impl_of(*this).graph_for(x);
  require(holds_adaptable(*this), "model \"{}\" has no preprocessing layer to adapt", name());
  AdaptableCalls calls(graph.function);
  visit_layers(*this, [&](const Layer& layer) {
    const auto* adaptable = layer_as<Adaptable>(layer);
    require(adaptable == nullptr || calls.has(layer) || !adaptable->follows_its_input() ||
                !adaptable->was_never_adapted(),
            "{} is inside a branch or a loop; move it in front of that, or adapt it by itself",
            describe(layer));
  });

  Batches batches(graph, x, PredictOptions().batch_size);
  for (const AdaptableCalls::Entry& entry : calls.entries()) {
    Adaptable& layer = *layer_as<Adaptable>(entry.layer);
    if (!layer.follows_its_input()) continue;
    in_context(describe(entry.layer), [&] {
      adapt_to_results(layer, {graph.function.parameters, entry.inputs}, batches);
    });
  }
}

}  // namespace switchyard
