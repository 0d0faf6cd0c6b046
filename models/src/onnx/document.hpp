#pragma once
// An ONNX model in plain structs, so that only file.cpp needs protobuf's slow headers.

#include <deque>
#include <optional>
#include <switchyard/array.hpp>
#include <variant>

#include "core/elements.hpp"

namespace switchyard::detail::to_onnx {

// A tensor of the ONNX model. An undefined one is an optional input that is not given.
struct Wire {
  int id = -1;
  DType dtype = float32;

  bool defined() const { return id >= 0; }
};
using Wires = std::vector<Wire>;

// As TensorProto::DataType numbers it.
constexpr Index element_type(DType dtype) {
  constexpr std::array<Index, 6> numbers{9, 2, 6, 7, 1, 11};
  return numbers[static_cast<std::size_t>(dtype)];
}

inline std::string_view contents_of(const Array& array) {
  return {static_cast<const char*>(array.data()), array.size() * size_of(array.dtype())};
}

// An input or an output of a graph.
struct Port {
  Port(Wire given, const Dims& sizes = Dims::unranked()) : wire(given), shape(sizes) {}

  Wire wire;
  Dims shape;
};
using Ports = std::vector<Port>;

struct Graph;

struct Setting {
  const char* name;
  std::variant<Index, float, std::vector<Index>, std::vector<float>, std::vector<std::string>,
               std::string, Graph*>
      value;
};
using Settings = std::vector<Setting>;

// An ONNX node.
struct Step {
  const char* type;
  std::string label;  // Its name starts so, and an engine's errors quote that.
  Wires inputs, outputs;
  Settings settings;
};

struct Graph {
  Graph* outer = nullptr;
  int depth = 0;
  Ports inputs{}, outputs{};
  std::vector<Step> steps{};
  std::vector<int> constants{};  // The ids of its initializers, once the document is tidy.
};

// Where a wire comes from.
struct Source {
  std::string name{};            // Until the document is tidy, only the model's ports have one.
  const Graph* maker = nullptr;  // Null unless a step makes it.
  std::optional<Array> constant{};
};

struct Document {
  std::string name;
  std::deque<Graph> graphs{};     // The model's own is the first.
  std::vector<Source> sources{};  // By the ids of the wires.
};

// Drops the steps that no output needs, gives each constant to the innermost graph that holds all
// its readers, and names the wires.
void tidy(Document& document);

}  // namespace switchyard::detail::to_onnx
