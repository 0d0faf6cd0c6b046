#pragma once
// The one conditional that the graph has. cond and case_of are switches on a computed index.

#include <functional>
#include <string>

#include "graph/function.hpp"

namespace switchyard::detail {

// Inputs are the index, then all that the bodies capture. There is a body for each key, and a last
// one if there is a default. A body with no results throws, when taken, the message that its
// SwitchFaults payload has for it.
extern const OpDef switch_op;

// Inputs are an output of the forward switch, then gradients of its outputs. Body k runs for the
// rows that forward body k took, and reads that body's values. Its payload is a GradientRoutes.
extern const OpDef switch_gradient_op;

struct SwitchSpec {
  enum class Style : std::uint8_t { keyed, boolean, cases };

  std::vector<int> keys{};
  bool has_default = false;
  bool per_row = false;
  Style style = Style::keyed;
  std::string name{};

  static SwitchSpec from(const Attributes& attributes);
  Attributes to_attributes() const;
  std::size_t branch_count() const { return keys.size() + (has_default ? 1 : 0); }
  // "3", "true" or "default".
  std::string label(std::size_t branch) const;
  // Throws the error for an index that has no branch. `row` is negative for a whole batch.
  [[noreturn]] void refuse(Index index, Index row) const;
};

struct SwitchFaults : Payload {
  std::vector<std::string> messages;
};

struct GradientRoutes : Payload {
  // For each body, the input that each parameter reads, and the output that each result adds to.
  std::vector<std::vector<int>> inputs;
  std::vector<std::vector<int>> outputs;
  // For each output, whether results are scattered to their rows rather than summed.
  std::vector<bool> has_rows;
};

// The name of a layer's inner switch, which route counts and warnings leave out.
inline constexpr std::string_view hidden_switch = "(inner)";

// The name in the spec, or else that of the layer that made the node.
std::string switch_name(const Node& node);

// Whether an index or predicate of this shape chooses for each row. Throws if it is neither kind.
bool chooses_per_row(const Dims& shape);
// Whether a per-row branch sees only its own rows of a tensor. Throws if that cannot be decided.
bool is_gathered(const Dims& tensor, const Dims& index);

// Traces branch k with `build(k)`, or runs only the chosen one if the index is known.
Tensors make_switch(const Tensor& index, const SwitchSpec& spec,
                    const std::function<Tensors(std::size_t)>& build);
// As make_switch, for bodies that were valid once: one that the new shapes break fails only if
// it is taken.
Tensors remake_switch(const Node& node, const Tensor& index,
                      const std::function<Tensors(std::size_t)>& build);
Tensors clone_switch(const Node& node, const Tensors& inputs, const Rewrite& rewrite);

}  // namespace switchyard::detail
