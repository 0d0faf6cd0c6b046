#pragma once
// The one table that says how each op is written to ONNX, or why it is not.

#include "onnx/translation.hpp"

namespace switchyard::detail::to_onnx {

// Gives a wire for each output. It refuses a node by throwing an Error with the reason.
using Writer = std::function<Wires(Call&)>;

struct Entry {
  Entry(std::string_view name, Writer writer);
  // For an op with one output.
  Entry(std::string_view name, std::function<Wire(Call&)> writer);

  std::string_view op;
  Writer write;
};
using Entries = std::vector<Entry>;

// Each family of the table has a file.
Entries array_writers();
Entries elementwise_writers();
Entries indexing_writers();
Entries loop_writers();
Entries random_writers();
Entries recurrent_writers();
Entries reduction_writers();
Entries switch_writers();
Entries window_writers();

const Entries& all_writers();
// Its entry, or else one that writes what its `decompose` gives.
const Writer& writer_for(const OpDef& op);
Wires write_decomposed(Call& c);
// Throws if an op with bodies was differentiated.
void refuse_tape(const Node& node);

}  // namespace switchyard::detail::to_onnx
