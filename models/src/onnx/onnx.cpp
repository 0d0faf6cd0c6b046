// A model's inputs and outputs, around its translated graph.
#include "onnx/onnx.hpp"

#include "compiler/compile.hpp"
#include "graph/rows.hpp"
#include "model/model_impl.hpp"
#include "onnx/file.hpp"
#include "onnx/translation.hpp"

namespace switchyard::detail {
namespace to_onnx {
namespace {

Wire batch_rows_of(Builder& b, const Tensors& parameters, const Wires& inputs) {
  const auto found = std::ranges::find_if(parameters, has_rows);
  if (found != parameters.end()) return size_along(b, inputs[found - parameters.begin()], 0);
  // The rows of a fixed batch may still be routed.
  for (const Tensor& parameter : parameters) {
    if (dims_of(parameter).rank() > 0) return b.number(dims_of(parameter)[0], int64);
  }
  return b.number(1, int64);
}

void require_rank(const Tensor& x, const std::string& name) {
  require(dims_of(x).ranked(),
          "\"{}\" cannot be written to ONNX: a model's inputs and outputs need a fixed number of "
          "axes there",
          name);
}

void describe_model(const ModelGraph& graph, Document& document) {
  const Function lowered = lowered_for_export(graph.without_masks());
  Builder b(document);
  Wires inputs;
  for (const Tensor& parameter : lowered.parameters) {
    const std::string& name = graph.input_names[inputs.size()];
    require_rank(parameter, name);
    inputs.push_back(b.input(parameter.dtype(), dims_of(parameter)));
    document.sources[inputs.back().id].name = name;
  }
  const Wires results = translate(b, lowered, inputs, batch_rows_of(b, lowered.parameters, inputs));
  std::set<std::string> taken(graph.input_names.begin(), graph.input_names.end());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = graph.output_names[i];
    const Dims& shape = dims_of(lowered.results[i]);
    require_rank(lowered.results[i], name);
    if (document.sources[results[i].id].name == name) {
      document.graphs[0].outputs.push_back({results[i], shape});  // An input, passed on as it is.
    } else {
      const Wire output = b.output({results[i], shape});
      document.sources[output.id].name = claim_name(name, taken);
    }
  }
}

}  // namespace
}  // namespace to_onnx

void write_onnx(const Model& model, const std::filesystem::path& path, Index largest_file) {
  to_onnx::Document document{.name = model.name()};
  to_onnx::describe_model(impl_of(model).graph(), document);
  to_onnx::tidy(document);
  to_onnx::write_document(document, path, largest_file);
}

}  // namespace switchyard::detail
