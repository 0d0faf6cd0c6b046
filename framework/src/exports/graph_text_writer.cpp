#include "exports/graph_text.hpp"
#include "exports/json.hpp"
#include "graph/leaves.hpp"
#include "ops/listing.hpp"
#include "ops/random.hpp"

namespace switchyard::detail {
namespace {

class GraphTextWriter {
 public:
  explicit GraphTextWriter(NamedArrays& tensors) : tensors_(tensors) {}

  Json write(const NamedFunction& graph) {
    Json root;
    Json& inputs = root["inputs"] = Json::array();
    for (const Tensor& parameter : graph.function.parameters) {
      inputs.push_back(write_input(parameter, graph.input_names[inputs.size()]));
      list_.add_parameter(parameter);
    }
    root["outputs"] = graph.output_names;
    const Numbers results = list_.write(graph.function, writing_into(root));
    root["results"] = results;
    return root;
  }

 private:
  static Json write_input(const Tensor& parameter, const std::string& name) {
    Json input;
    input["name"] = name;
    input["dtype"] = stored_name(parameter.dtype());
    std::vector<Index> shape;
    for (const Index size : dims_of(parameter)) shape.push_back(std::max(size, unknown_size));
    input["shape"] = shape;
    if (is_text_placeholder(parameter)) input["text"] = true;
    return input;
  }

  ListWriter::WriteNode writing_into(Json& body) {
    Json& nodes = body["nodes"] = Json::array();
    return [this, &nodes](const Node& node) { nodes.push_back(write_node(node)); };
  }

  Json write_node(const Node& node) {
    Json entry;
    entry["op"] = node.op->name;
    if (node.origin) entry["layer"] = *node.origin;
    if (is_global(node)) {
      if (!node.types[0].is_left_out()) entry["tensor"] = tensor_name(node);
      return entry;
    }
    require(find_listed_op(node.op->name) == node.op && node.op->can_be_exported(),
            "the op {}{} cannot be exported", node.op->name,
            node.origin ? fmt::format(" of layer \"{}\"", *node.origin) : "");
    entry["inputs"] = list_.inputs_of(node);
    const auto [ints, reals, text] = saved_attributes(node);
    if (!ints.empty()) entry["ints"] = ints;
    // As texts, since JSON has no infinity.
    for (const double real : reals) entry["reals"].push_back(fmt::format("{}", real));
    if (!text.empty()) entry["text"] = text;
    if (node.op->has(is_random) && node.attributes.as<RandomSpec>().takes_row_numbers)
      entry["row_numbers"] = true;
    for (const Body& body : node.bodies) entry["bodies"].push_back(write_body(node, body));
    return entry;
  }

  Json write_body(const Node& node, const Body& body) {
    Json entry;
    if (body.fault.empty()) {
      const Numbers results = list_.write_body(node, body, writing_into(entry));
      entry["results"] = results;
    } else {
      entry["fault"] = body.fault;
    }
    return entry;
  }

  const std::string& tensor_name(const Node& node) {
    std::string& name = names_[&node];
    if (!name.empty()) return name;
    const Weight* weight = node.is(variable_op) ? &weight_of(node.output()) : nullptr;
    const std::string stem = weight != nullptr && !weight->name.empty() ? weight->name : "constant";
    for (name = stem; name == metadata_entry || tensors_.contains(name);)
      name = fmt::format("{}_{}", stem, ++last_numbers_[stem]);
    tensors_[name] = weight != nullptr ? weight->value : *node.known;
    return name;
  }

  NamedArrays& tensors_;
  ListWriter list_;
  std::unordered_map<const Node*, std::string> names_;
  std::map<std::string, Index> last_numbers_;  // For each stem.
};

}  // namespace

std::string write_graph_text(const NamedFunction& graph, NamedArrays& tensors) {
  return with_json("names must be UTF-8",
                   [&] { return GraphTextWriter(tensors).write(graph).dump(); });
}

}  // namespace switchyard::detail
