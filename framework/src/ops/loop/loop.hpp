#pragma once
// The one loop that the graph has. while_loop, fori_loop and scan are front ends to it.

#include <functional>
#include <string>

#include "graph/bodies.hpp"
#include "graph/function.hpp"

namespace switchyard::detail {

// Its first variable is the predicate, so a row takes turns while that is true, up to a limit. The
// body's parameters are the variables, a slice of each sequence, then its captures. Its results,
// and the outputs, are the variables, then what is stacked. Inputs 0 and 1 are the predicate and
// the limit, and the links place the others. Its attributes are a LoopSpec.
extern const OpDef loop_op;
// A loop whose first input is a tape: it takes the turns that are on it, last first.
extern const OpDef loop_gradient_op;

struct LoopSpec {
  enum class Style : std::uint8_t { while_loop, fori_loop, scan };

  int variables = 1;
  Index axis = 0;  // Of slicing and stacking, where the length is the limit.
  bool reverses = false;
  bool per_row = false;
  Style style = Style::while_loop;
  std::string name{};
  bool descends = false;  // Whether it starts from the last turn, as a first gradient does.

  void fields(AttributeFields& f);
  const char* front_end() const;
};

inline const LoopSpec& loop_spec(const Node& node) { return node.attributes.as<LoopSpec>(); }
// The name in the spec, or else that of the layer that made the node.
std::string loop_name(const Node& node);

// Whether a variable that goes into a turn with one shape may come out with the other.
bool keeps_shape(const Dims& before, const Dims& after);
// Whether `with` has the shape of `without`, once for each row.
bool adds_rows(const Tensor& without, const Tensor& with);

// `operands` are the variables, then the sequences. `build` makes the results of one turn from what
// those are in it. It is called again if it gives rows to a variable of a per-row loop that had
// none.
Tensors make_loop(const LoopSpec& spec, const Tensor& limit, Tensors operands,
                  const std::function<Tensors(const Tensors&)>& build);
// Those of a loop node that is on `inputs`.
Tensors loop_operands(const Node& node, const Tensors& inputs);

std::unique_ptr<BodyRunner> make_loop_runner(const Node& node);

}  // namespace switchyard::detail
