#pragma once
// The one conditional that the graph has. cond and case_of are switches on a computed index.

#include <functional>
#include <string>

#include "graph/function.hpp"

namespace switchyard::detail {

// Inputs are the index, then all that the bodies capture. There is a body for each key, and a last
// one if there is a default. Its attributes are a SwitchSpec.
extern const OpDef switch_op;

struct SwitchSpec {
  enum class Style : std::uint8_t { keyed, boolean, cases };

  std::vector<int> keys{};
  bool has_default = false;
  bool per_row = false;
  Style style = Style::keyed;
  std::string name{};
  bool runs_without_rows = false;  // An empty batch takes the first branch. Only passes set this.

  void fields(AttributeFields& f);
  std::size_t branch_count() const { return keys.size() + (has_default ? 1 : 0); }
  // "3", "true" or "default".
  std::string label(std::size_t branch) const;
  // Throws the error for an index that has no branch. `row` is negative for a whole batch.
  [[noreturn]] void refuse(Index index, Index row) const;
};

inline const SwitchSpec& switch_spec(const Node& node) { return node.attributes.as<SwitchSpec>(); }

// The name of a layer's inner switch, which route counts and warnings leave out.
inline constexpr std::string_view hidden_switch = "(inner)";

// The name in the spec, or else that of the layer that made the node.
std::string switch_name(const Node& node);

// Whether an index or predicate of this shape chooses for each row. Throws if it is neither kind.
bool chooses_per_row(const Dims& shape);

// Traces branch k with `build(k)`, or runs only the chosen one if the index is known.
Tensors make_switch(const Tensor& index, const SwitchSpec& spec,
                    const std::function<Tensors(std::size_t)>& build);
// As make_switch, for branches that return their masks as results. Those with a fault are not
// built.
Tensors restore_switch(const Tensor& index, const SwitchSpec& spec,
                       const std::vector<std::string>& faults,
                       const std::function<Tensors(std::size_t)>& build);

}  // namespace switchyard::detail
