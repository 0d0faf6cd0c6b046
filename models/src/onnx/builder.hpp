#pragma once
// Adds steps to the graphs of a Document.

#include <functional>
#include <map>
#include <set>

#include "onnx/document.hpp"

namespace switchyard::detail::to_onnx {

// A wire, or a number that takes the dtype of the wires beside it.
struct Term {
  Term(Wire given) : wire(given) {}
  Term(double given) : number(given) {}

  Wire wire{};
  std::optional<double> number{};
};

// Unlike Array::astype, this takes values that the dtype does not have.
Array saturated(const Array& values, DType dtype);

class Builder {
 public:
  // Makes the outputs of a graph inside the current one.
  using Body = std::function<Ports()>;

  explicit Builder(Document& document);

  Wire constant(const Array& value);
  template <Number T>
  Wire number(T value, DType dtype) {
    return constant(saturated(value, dtype));
  }
  Wire list(const std::vector<Index>& values);
  // Null unless it is a constant. It is valid until the next wire is made.
  const Array* known(Wire wire) const;

  // The output is boolean for a comparison, and otherwise like the first input that is not.
  Wire op(const char* type, const std::vector<Term>& inputs, Settings settings = {});
  Wires step(const char* type, Wires inputs, const std::vector<DType>& outputs,
             Settings settings = {});
  // The step that made the last wire then says `message` in its name.
  void explain(const std::string& message);

  // An If, on a boolean of one element.
  Wires choose(Wire condition, const Body& if_true, const Body& if_false);
  // A Loop. `turn` gives whether to go on, the next carried values, and then what is stacked.
  Wires repeat(Wire limit, Wire condition, const Ports& carried,
               const std::function<Ports(Wire number, const Wires& carried)>& turn);

  // These add a port to the current graph.
  Wire input(DType dtype, const Dims& shape);
  Wire output(const Port& port);

  std::string layer;              // The one that new steps are named after.
  std::set<Index> streams_drawn;  // Those of the random ops so far.

 private:
  Wire new_wire(DType dtype, Source source);
  Wire nearby(Wire wire);
  Graph* inner_graph(const Body& body);

  Document& document_;
  Graph* graph_;
  std::multimap<std::size_t, Wire> constants_;  // By a hash.
  std::map<std::pair<const Graph*, int>, Wire> nearby_copies_;
};

}  // namespace switchyard::detail::to_onnx
