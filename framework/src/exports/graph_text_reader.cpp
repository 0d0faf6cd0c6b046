#include <charconv>

#include "exports/graph_text.hpp"
#include "exports/json.hpp"
#include "graph/budget.hpp"
#include "graph/leaves.hpp"
#include "graph/variable.hpp"
#include "ops/listing.hpp"
#include "ops/random.hpp"

namespace switchyard::detail {
namespace {

Numbers numbers_in(const Json& list) {
  const std::vector<Index> integers = integers_in(list);
  return {integers.begin(), integers.end()};
}

bool flag_in(const Json& entry, const char* key) {
  return entry.contains(key) && entry.at(key).get<bool>();
}

std::string text_or_none(const Json& entry, const char* key) {
  return entry.contains(key) ? text_in(entry.at(key)) : "";
}

Tensor read_input(const Json& input) {
  Type type{stored_dtype(text_in(input.at("dtype"))), {}};
  for (const Index size : integers_in(input.at("shape"))) {
    require(size >= unknown_size, "a size cannot be {}", size);
    type.shape.push_back(size < 0 && type.shape.rank() == 0 ? batch_rows : size);
  }
  check_bounded(type.shape);
  const bool is_text = flag_in(input, "text");
  require(!is_text || (type.dtype == uint8 && type.shape.rank() > 0), "texts must be bytes");
  if (is_text) type.shape.back() = unknown_size;
  const std::string& name = text_in(input.at("name"));
  require(!name.empty(), "an input has no name");
  return make_placeholder(type, name, is_text);
}

Attributes attributes_in(const Json& entry, const OpDef& op) {
  SavedAttributes lists{.text = text_or_none(entry, "text")};
  if (entry.contains("ints")) lists.ints = integers_in(entry.at("ints"));
  for (std::size_t i = 0; entry.contains("reals") && i < entry.at("reals").size(); ++i) {
    const std::string& text = text_in(entry.at("reals").at(i));
    const char* end = text.data() + text.size();
    const auto read = std::from_chars(text.data(), end, lists.reals.emplace_back());
    require(read.ec == std::errc() && read.ptr == end, "\"{}\" is not a number", text);
  }
  Attributes attributes = read_attributes(op, std::move(lists));
  if (!op.has(is_random)) return attributes;
  RandomSpec spec = attributes.as<RandomSpec>();
  spec.keeps_stream = true;
  spec.takes_row_numbers = flag_in(entry, "row_numbers");
  return spec;
}

class GraphTextReader {
 public:
  GraphTextReader(const NamedArrays& tensors, const ExportLimits& limits)
      : tensors_(tensors), limits_(limits) {}

  NamedFunction read(const Json& root) {
    const NodeBudget budget(limits_.max_ops);
    NamedFunction graph{};
    for (const Json& input : list_in(root.at("inputs"))) {
      graph.function.parameters.push_back(read_input(input));
      graph.input_names.push_back(text_in(input.at("name")));
    }
    list_.add(graph.function.parameters);
    graph.function.results = read_body(root, 0);
    for (const Json& name : list_in(root.at("outputs")))
      graph.output_names.push_back(text_in(name));
    require(
        !graph.output_names.empty() && graph.output_names.size() == graph.function.results.size(),
        "its outputs do not match their names");
    return graph;
  }

 private:
  Tensors read_body(const Json& body, Index depth) {
    require(depth <= limits_.max_nesting, "it is nested deeper than the limit max_nesting = {}",
            limits_.max_nesting);
    for (const Json& entry : list_in(body.at("nodes"))) {
      const OriginScope scope(layer_of(entry));
      list_.add(read_node(entry, depth));
    }
    return list_.results_at(numbers_in(body.at("results")));
  }

  Tensors read_node(const Json& entry, Index depth) {
    const std::string& name = text_in(entry.at("op"));
    if (name == constant_op.name || name == variable_op.name)
      return {read_leaf(entry, name == variable_op.name)};
    const OpDef* op = find_listed_op(name);
    require(op != nullptr && op->can_be_exported(),
            "the op \"{}\" is not supported; a later release may have written it", name);
    ListedBodies bodies{
        .read = [&](std::size_t k) { return read_body(entry.at("bodies").at(k), depth + 1); }};
    if (op->bodies != nullptr) {
      for (const Json& body : list_in(entry.at("bodies")))
        bodies.faults.push_back(text_or_none(body, "fault"));
    }
    return list_.make(*op, list_.inputs_at(numbers_in(entry.at("inputs"))),
                      attributes_in(entry, *op), bodies);
  }

  // Several bodies may list one weight.
  Tensor read_leaf(const Json& entry, bool is_variable) {
    if (!is_variable && !entry.contains("tensor")) return left_out();
    const std::string& name = text_in(entry.at("tensor"));
    const auto found = tensors_.find(name);
    require(found != tensors_.end(), "it has no tensor \"{}\"", name);
    const Array& values = found->second;
    Tensor& leaf = leaves_[name];
    if (leaf.defined()) {
      NodeBudget::spend();
    } else if (is_variable) {
      leaf = make_variable({values.dtype(), Dims(values.shape())}, values,
                           {.trainable = false, .name = name});
    } else {
      leaf = make_constant(values);
    }
    return leaf;
  }

  std::shared_ptr<const std::string> layer_of(const Json& entry) {
    if (!entry.contains("layer")) return nullptr;
    const std::string& name = text_in(entry.at("layer"));
    std::shared_ptr<const std::string>& layer = layers_[name];
    if (!layer) layer = std::make_shared<const std::string>(name);
    return layer;
  }

  const NamedArrays& tensors_;
  const ExportLimits& limits_;
  ListReader list_;
  std::map<std::string, Tensor> leaves_;
  std::map<std::string, std::shared_ptr<const std::string>> layers_;
};

}  // namespace

NamedFunction read_graph_text(std::string_view text, const NamedArrays& tensors,
                              const ExportLimits& limits) {
  return with_json("its graph is damaged", [&] {
    return GraphTextReader(tensors, limits).read(parse_bounded(text, limits));
  });
}

}  // namespace switchyard::detail
