#include "passes/free_sizes.hpp"

#include <set>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {
namespace {

bool has_free_size(const Type& type) {
  return type.shape.ranked() && std::ranges::count(type.shape, unknown_size) > 0;
}

}  // namespace

void FreeSizes::follow(const Node& node) {
  if (node.op->infer == nullptr || std::ranges::none_of(node.types, has_free_size)) return;
  Tensors probes;
  std::set<Index> symbols;
  int carriers = 0;
  for (const Tensor& input : node.inputs) {
    const Type& type = named(input);
    bool carries = false;
    const auto meet = [&](Index size) {
      if (!origins_.contains(size)) return;
      symbols.insert(size);
      carries = true;
    };
    meet(type.symbol);
    if (type.shape.ranked()) std::ranges::for_each(type.shape, meet);
    carriers += carries ? 1 : 0;
    probes.push_back(carries ? make_placeholder(type) : input);
  }
  // Where two free sizes meet, either may be a 1 that broadcasts.
  if (carriers == 0 || (carriers > 1 && symbols.size() > 1)) return;
  Tensors probed;
  try {
    probed = apply_multi(*node.op, std::move(probes), node.attributes);
  } catch (const ShapeError&) {
    return;  // The rule takes the symbols for rows, which it wants elsewhere.
  }
  for (int i = 0; i < std::ssize(node.types); ++i) {
    Type type = node.types[i];
    const Dims& found = dims_of(probed[i]);
    for (int axis = 0; axis < std::min(type.shape.rank(), found.rank()); ++axis) {
      if (type.shape[axis] == unknown_size && origins_.contains(found[axis]))
        type.shape[axis] = found[axis];
    }
    name_the_rest(node.output(i), type);
  }
}

Tensor FreeSizes::size_of(const Tensor& x, int axis) {
  const Index symbol = named(x).shape[axis];
  const auto& [origin, origin_axis] = origins_.at(symbol);
  // A per-row branch can capture the size, where it may not be able to capture the tensor.
  std::optional<TraceScope> outside;
  if (!TraceScope::holds(node_of(origin))) outside.emplace(node_of(origin));
  Tensor size = dim(origin, origin_axis);
  types_[size] = {int32, {}, symbol};
  return size;
}

const Type& FreeSizes::named(const Tensor& x) {
  if (const auto found = types_.find(x); found != types_.end()) return found->second;
  return has_free_size(type_of(x)) ? name_the_rest(x, type_of(x)) : type_of(x);
}

const Type& FreeSizes::name_the_rest(const Tensor& x, Type type) {
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (type.shape[axis] != unknown_size) continue;
    type.shape[axis] = new_row_symbol();
    origins_[type.shape[axis]] = {x, axis};
  }
  return types_[x] = type;
}

}  // namespace switchyard::detail
