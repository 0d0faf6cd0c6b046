#pragma once
// What a primitive op is: a shape rule, a general kernel and a gradient, in one OpDef.

#include <memory>
#include <span>
#include <string_view>
#include <switchyard/tensor.hpp>
#include <utility>
#include <vector>

#include "core/attributes.hpp"
#include "kernels/math.hpp"
#include "kernels/value.hpp"

namespace switchyard::detail {

struct BodyRules;
struct Epilogue;
class Kernel;
struct OpDef;

// Thrown by Inference::shape. The outputs then keep their dtypes and have no known rank.
struct UnknownRank {};

// What a shape rule sees. The same rule runs while building, with unknown sizes, and again when
// run-time shapes change, where it must not allocate. Outputs start with the first input's dtype.
struct Inference {
  std::span<Value* const> inputs;
  std::span<Type> outputs;
  const Attributes& settings;

  // They may come from a file, so a shape rule checks all that its kernels rely on.
  template <class Settings>
  const Settings& attributes() const {
    return settings.as<Settings>();
  }
  int count() const { return static_cast<int>(inputs.size()); }
  DType dtype(int i) const { return inputs[i]->dtype; }
  const Dims& shape(int i) const {
    if (!inputs[i]->shape.ranked()) throw UnknownRank{};
    return inputs[i]->shape;
  }
  // As `shape`, but throws an Error below `rank` axes.
  const Dims& shape_of_rank_at_least(int i, int rank) const;
  // The value of an int32 scalar that holds a size, or its symbol.
  Index extent(int i) const;
  // Throws unless inputs `begin` up to `end` are all float32 or all float64.
  void need_reals(int begin, int end) const;
  void need_same_dtype(int begin, int end) const;
  // Gives an output its shape, or leaves it out.
  void set_if_wanted(int output, bool is_wanted, const Dims& shape) const;
};

// What a gradient rule sees. It returns one tensor for each input, undefined where there is none.
struct Backward {
  const OpDef& op;
  const Attributes& settings;
  const Tensors& inputs;
  const Tensors& outputs;
  const Tensors& gradients;  // Of the outputs. With several, some may be undefined.
  const std::vector<bool>& needed;
  bool keeps_broadcasts = false;  // An element-wise rule then gives all in the shape of the output.

  template <class Settings>
  const Settings& attributes() const {
    return settings.as<Settings>();
  }
  const Tensor& x() const { return inputs[0]; }
  const Tensor& y() const { return outputs[0]; }
  const Tensor& dy() const { return gradients[0]; }
};

enum OpFlags : unsigned {
  // Output 0 shares the memory of input 0. The kernel is optional.
  is_view = 1U << 0,
  // Output 0 may overwrite an input of the same shape and dtype.
  works_in_place = 1U << 1,
  // Runs even if some inputs are absent, and calls Kernel::allocate or Kernel::alias itself.
  manages_outputs = 1U << 2,
  // Never evaluated ahead of time.
  is_unfoldable = 1U << 3,
  // Never moved into a branch.
  is_pinned = 1U << 4,
  // Means something else in a per-row branch, so it is never moved into one.
  speaks_for_all_rows = 1U << 5,
  // Its attributes are a RandomSpec.
  is_random = 1U << 6,
  // Passes input 0 on, and does something besides, which a copy of it would do again.
  has_effect = 1U << 7,
  // Made only by passes, gradients and built-in layers, so never in a .keras file.
  is_internal = 1U << 8,
  // Its tuned kernel can do the element-wise step after it, on output 0: see Kernel::take_finish.
  takes_finish = 1U << 9,
  // Goes over its weights again for each step of a sequence, so it is best given many rows at once.
  rereads_weights = 1U << 10,
  // Internal, but an export holds it. Other internal ops are in no file, and free to change.
  is_exported = 1U << 11,
};

inline constexpr int any_count = 1 << 30;
// As OpDef::outputs: one for each input after the first.
inline constexpr int one_for_each_further_input = -1;

struct OpDef {
  std::string_view name;
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int outputs = 1;
  unsigned flags = 0;
  // From this input on, only shapes are read, so the values need not stay in memory.
  int first_shape_only = any_count;
  // From this input on, each is a size that Inference::extent reads, so the rule runs at every
  // step.
  int first_extent = any_count;
  // A bit for each input that may be left out.
  unsigned optional_inputs = 0;
  // How a file holds its attributes. Null if it has none, or is in no file.
  const AttributeCodec* saved = nullptr;
  void (*infer)(Inference&) = nullptr;
  // Uses tuned code only if Kernel::tuned(). Not called when every output is empty.
  void (*kernel)(Kernel&) = nullptr;
  // no_gradient if it passes none back. If null, the gradient is that of `decompose`, if any.
  Tensors (*gradient)(const Backward&) = nullptr;
  // Whether the op, run on some of the rows of the inputs that have rows and on the whole of the
  // others, gives those rows of its outputs. It is asked only if all rows are on first axes, and
  // the outputs have them too. Every op states it: see graph/rows.hpp for the usual answers.
  bool (*row_wise)(const Node&);
  // For a fused op: the primitives that it stands for. An empty result means that it is one itself.
  Tensors (*decompose)(const Tensors& inputs, const Attributes&) = nullptr;
  // Work on constant inputs that is done once for each tuned plan, such as packing weights.
  std::shared_ptr<const void> (*prepare)(const Node&) = nullptr;
  // For an element-wise op: its function, by which it joins others in one pass over memory.
  Math math = Math::none;
  // For a product that can take in the ops after it; see ops/epilogue.hpp.
  const Epilogue* epilogue = nullptr;
  // For an op with bodies, in place of the shape rule, the kernel and the gradient.
  const BodyRules* bodies = nullptr;
  // A bit for each input whose place `prepare` takes. If it gave anything, their data may be null.
  unsigned prepared_inputs = 0;
  // Whether two nodes that have those inputs in common can share what `prepare` gives.
  bool (*prepares_alike)(const Node&, const Node&) = nullptr;

  bool has(unsigned flag) const { return (flags & flag) != 0; }
  // If so, its shape rule must trust nothing.
  bool can_be_exported() const { return !has(is_internal) || has(is_exported); }
};

using OpList = std::vector<const OpDef*>;

// The attributes of an op along one axis.
struct AlongAxis {
  Index axis = 0;

  void fields(AttributeFields& f) { f(axis); }
};

// Rules that many ops share.
void same_shape(Inference& in);
Tensors no_gradient(const Backward& b);
Tensors pass_gradient(const Backward& b);

}  // namespace switchyard::detail
