#pragma once
// What a primitive op is: a shape rule, a general kernel and a gradient, in one OpDef.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <switchyard/tensor.hpp>
#include <vector>

#include "core/elements.hpp"

namespace switchyard::detail {

struct Block;
class Kernel;

struct Type {
  DType dtype = float32;
  Dims shape;
  // For an integer scalar that holds a size: which unknown size it is.
  Index symbol = unknown_size;
};

// A tensor at run time. While building, `data` is set only where the values are known.
struct Value : Type {
  void* data = nullptr;
  Block* block = nullptr;  // Null for memory that the run does not own.
  Index size = 1;
  std::uint64_t shape_version = 0;
  bool present = false;  // False for a gradient that does not exist.

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  Index bytes() const { return size * bytes_of(dtype); }
  void set_shape(const Dims& dims) {
    if (shape == dims) return;
    size = dims.size();
    shape = dims;
    ++shape_version;
  }
};

// An op's settings. They may come from a file, so a shape rule checks all that its kernels use.
struct Attributes {
  std::vector<Index> ints{};
  std::vector<double> reals{};
  std::string text{};

  Index integer(std::size_t i) const {
    require(i < ints.size(), "an integer attribute is missing");
    return ints[i];
  }
  double real(std::size_t i) const {
    require(i < reals.size(), "a real attribute is missing");
    return reals[i];
  }
  DType dtype(std::size_t i) const {
    require(integer(i) >= 0 && ints[i] <= static_cast<Index>(float64), "unknown dtype {}", ints[i]);
    return static_cast<DType>(ints[i]);
  }
};

// Thrown by Inference::shape. The outputs then keep their dtypes and have no known rank.
struct UnknownRank {};

// What a shape rule sees. The same rule runs while building, with unknown sizes, and again when
// run-time shapes change, where it must not allocate. Outputs start with the first input's dtype.
struct Inference {
  std::span<Value* const> inputs;
  std::span<Type> outputs;
  const Attributes& attributes;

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
};

// What a gradient rule sees. It returns one tensor for each input, undefined where there is none.
struct Backward {
  const Tensors& inputs;
  const Tensors& outputs;
  const Tensors& gradients;  // Of the outputs. With several, some may be undefined.
  const std::vector<bool>& needed;
  const Attributes& attributes;

  const Tensor& x() const { return inputs[0]; }
  const Tensor& y() const { return outputs[0]; }
  const Tensor& dy() const { return gradients[0]; }
};

enum OpFlags : unsigned {
  // Output 0 shares the memory of input 0. The kernel is optional.
  is_view = 1U << 0,
  // Output 0 may overwrite an input of the same shape and dtype.
  works_in_place = 1U << 1,
  // The shape rule reads Inference::extent, so it runs at every step.
  reads_extents = 1U << 2,
  // Runs even if some inputs are absent, and calls Kernel::allocate or Kernel::alias itself.
  manages_outputs = 1U << 3,
  // Never evaluated ahead of time.
  is_unfoldable = 1U << 4,
  // Never moved into a branch.
  is_pinned = 1U << 5,
  // ints are {has_seed, seed, stream}; the stream is numbered when a graph is lowered.
  is_random = 1U << 6,
  // Inputs are (x, weights[, bias]), with the output's last axis last in the weights, and ints[0]
  // is a FusedActivation. Passes fold a following bias, scale or activation into such an op.
  takes_epilogue = 1U << 7,
  // Made only by passes, gradients and built-in layers, so never in a file, and free to change.
  is_internal = 1U << 8,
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
  void (*infer)(Inference&) = nullptr;
  // Uses tuned code only if Kernel::tuned(). Not called when every output is empty.
  void (*kernel)(Kernel&) = nullptr;
  // Null if the op cannot be differentiated; no_gradient if it passes none back.
  Tensors (*gradient)(const Backward&) = nullptr;
  // Whether each output row depends on that row of the inputs alone. Null means no.
  bool (*row_wise)(const Node&) = nullptr;
  // Work on constant inputs that is done once for each tuned plan, such as packing weights.
  std::shared_ptr<const void> (*prepare)(const Node&) = nullptr;

  bool has(unsigned flag) const { return (flags & flag) != 0; }
};

using OpList = std::vector<const OpDef*>;

// Rules that many ops share.
void same_shape(Inference& in);
Tensors no_gradient(const Backward& b);
Tensors pass_gradient(const Backward& b);
bool always_row_wise(const Node& node);
bool row_wise_if_broadcast(const Node& node);  // For element-wise ops.
bool row_wise_off_axis(const Node& node);      // For ops along the axis in ints[0].

}  // namespace switchyard::detail
