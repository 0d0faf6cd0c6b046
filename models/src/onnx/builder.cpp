#include "onnx/builder.hpp"

#include <utility>

namespace switchyard::detail::to_onnx {
namespace {

// protobuf reads messages 100 deep, of which each graph takes three and the innermost a few more.
constexpr int deepest_graph = 31;

bool is_comparison(std::string_view type) {
  return type == "Equal" || type.starts_with("Less") || type.starts_with("Greater") ||
         type.starts_with("Is");
}

std::vector<DType> dtypes_of(std::span<const Port> ports) {
  std::vector<DType> dtypes;
  for (const Port& port : ports) dtypes.push_back(port.wire.dtype);
  return dtypes;
}

}  // namespace

Array saturated(const Array& values, DType dtype) {
  Array result = Array::zeros(values.shape(), dtype);
  convert(values.data(), values.dtype(), result.mutable_data(), dtype, values.size());
  return result;
}

Builder::Builder(Document& document)
    : document_(document), graph_(&document.graphs.emplace_back()) {}

Wire Builder::new_wire(DType dtype, Source source) {
  document_.sources.push_back(std::move(source));
  return {static_cast<int>(document_.sources.size()) - 1, dtype};
}

// Equal values are stored once, so a shared layer's weights are even after a transposition.
Wire Builder::constant(const Array& value) {
  constexpr std::size_t hashed_bytes = 4096;
  const std::string_view bytes = contents_of(value);
  const std::size_t hash = std::hash<std::string_view>()(bytes.substr(0, hashed_bytes));
  for (auto [same, end] = constants_.equal_range(hash); same != end; ++same) {
    const Array& other = *known(same->second);
    if (other.dtype() == value.dtype() && other.shape() == value.shape() &&
        (other.data() == value.data() || contents_of(other) == bytes))
      return same->second;
  }
  return constants_.emplace(hash, new_wire(value.dtype(), {.constant = value}))->second;
}

Wire Builder::list(const std::vector<Index>& values) {
  return constant(Array::from(values, {values.size()}));
}

const Array* Builder::known(Wire wire) const {
  if (!wire.defined()) return nullptr;
  const std::optional<Array>& value = document_.sources[wire.id].constant;
  return value ? &*value : nullptr;
}

// Each graph has its own small constants, since ONNX's shape inference reads no others.
Wire Builder::nearby(Wire wire) {
  constexpr Index most_values = 2 * Shape::max_rank;
  const Array* value = known(wire);
  if (value == nullptr || value->size() > most_values) return wire;
  Wire& copy = nearby_copies_[{graph_, wire.id}];
  if (!copy.defined()) copy = new_wire(wire.dtype, {.constant = *value});
  return copy;
}

Wire Builder::op(const char* type, const std::vector<Term>& inputs, Settings settings) {
  DType dtype = boolean;
  for (const Term& term : inputs) {
    if (dtype == boolean && term.wire.defined()) dtype = term.wire.dtype;
  }
  Wires wires;
  for (const Term& term : inputs)
    wires.push_back(term.number ? number(*term.number, dtype) : term.wire);
  return step(type, wires, {is_comparison(type) ? boolean : dtype}, std::move(settings))[0];
}

Wires Builder::step(const char* type, Wires inputs, const std::vector<DType>& outputs,
                    Settings settings) {
  for (Wire& wire : inputs) wire = nearby(wire);
  Wires made;
  for (const DType dtype : outputs) made.push_back(new_wire(dtype, {.maker = graph_}));
  graph_->steps.push_back(
      {type, layer.empty() ? type : layer + '/' + type, inputs, made, std::move(settings)});
  return made;
}

void Builder::explain(const std::string& message) {
  graph_->steps.back().label = layer.empty() ? message : fmt::format("{}: {}", layer, message);
}

Wire Builder::input(DType dtype, const Dims& shape) {
  return graph_->inputs.emplace_back(new_wire(dtype, {}), shape).wire;
}

// Each output needs a step of its own in this very graph.
Wire Builder::output(const Port& port) {
  const auto is_same = [&](const Port& other) { return other.wire.id == port.wire.id; };
  const bool is_own = document_.sources[port.wire.id].maker == graph_ &&
                      std::ranges::none_of(graph_->outputs, is_same);
  return graph_->outputs.emplace_back(is_own ? port.wire : op("Identity", {port.wire}), port.shape)
      .wire;
}

Graph* Builder::inner_graph(const Body& body) {
  require(graph_->depth < deepest_graph,
          "its conditionals and loops would nest more than {} deep, which protobuf cannot read",
          deepest_graph);
  graph_ = &document_.graphs.emplace_back(Graph{graph_, graph_->depth + 1});
  for (const Port& port : body()) output(port);
  return std::exchange(graph_, graph_->outer);
}

Wires Builder::choose(Wire condition, const Body& if_true, const Body& if_false) {
  Graph* first = inner_graph(if_true);
  Graph* second = inner_graph(if_false);
  return step("If", {condition}, dtypes_of(first->outputs),
              {{"then_branch", first}, {"else_branch", second}});
}

Wires Builder::repeat(Wire limit, Wire condition, const Ports& carried,
                      const std::function<Ports(Wire, const Wires&)>& turn) {
  Graph* body = inner_graph([&] {
    const Wire count = input(int64, {});
    input(boolean, {});
    Wires values;
    for (const Port& port : carried) values.push_back(input(port.wire.dtype, port.shape));
    return turn(count, values);
  });
  Wires inputs{limit, condition};
  for (const Port& port : carried) inputs.push_back(port.wire);
  return step("Loop", inputs, dtypes_of(std::span(body->outputs).subspan(1)), {{"body", body}});
}

}  // namespace switchyard::detail::to_onnx
