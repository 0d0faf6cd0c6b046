#pragma once

#include <array>
#include <span>

#include "graph/node.hpp"
#include "kernels/threads.hpp"
#include "runtime/arena.hpp"

namespace switchyard::detail {

// Where and how a list of steps runs.
struct RunContext {
  Arena* arena = nullptr;
  Threads* threads = nullptr;
  bool tuned = false;
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  double row_share = 1;  // Of the batch, in a per-row branch.
};

// What a kernel sees. Outputs have their shapes and uninitialised memory, all row-major.
class Kernel {
 public:
  Kernel(const Node& node, Value* const* inputs, Value* outputs, const void* prepared,
         const RunContext& context)
      : node_(node), inputs_(inputs), outputs_(outputs), prepared_(prepared), context_(context) {}
  ~Kernel() {
    for (int i = 0; i < scratch_count_; ++i) Arena::release(scratch_[i]);
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  int count() const { return static_cast<int>(node_.inputs.size()); }
  const Value& in(int i) const { return *inputs_[i]; }
  const Value& out(int i) const { return outputs_[i]; }
  const OpDef& op() const { return *node_.op; }
  const Attributes& attributes() const { return node_.attributes; }
  // What OpDef::prepare returned, or null.
  const void* prepared() const { return prepared_; }

  bool tuned() const { return context_.tuned; }
  // Whether the tuned float32 kernels apply to input `i`.
  bool tuned_float(int i = 0) const { return tuned() && in(i).dtype == float32; }
  Threads& threads() const { return *context_.threads; }
  double row_share() const { return context_.row_share; }
  // The key for this op's draws in this step. For ops with the flag is_random.
  std::uint64_t random_key() const;

  // Uninitialised memory until the kernel returns. Take it before going parallel.
  template <class T>
  T* scratch(Index elements) {
    scratch_.at(scratch_count_) = context_.arena->take(elements * static_cast<Index>(sizeof(T)));
    return static_cast<T*>(scratch_[scratch_count_++]->data());
  }

  // For ops with the flag manages_outputs. An output that gets neither call is absent.
  void allocate(int output, const Dims& shape);
  void alias(int output, int input);

 private:
  const Node& node_;
  Value* const* inputs_;
  Value* outputs_;
  const void* prepared_;
  const RunContext& context_;
  std::array<Block*, 24> scratch_;
  int scratch_count_ = 0;
};

// Gives `value` memory for its shape.
inline void allocate_value(Value& value, Arena& arena) {
  value.block = arena.take(value.bytes());
  value.data = value.block->data();
  value.present = true;
}

// Makes `value` share the memory of `source`, under its own shape.
inline void share_memory(Value& value, const Value& source) {
  Arena::retain(source.block);
  value.block = source.block;
  value.data = source.data;
  value.present = true;
}

inline void alias_value(Value& value, const Value& source) {
  value.set_shape(source.shape);
  share_memory(value, source);
}

inline void mark_absent(Value& value) {
  value.present = false;
  value.block = nullptr;
}

// Gives up the memory. The shape stays readable.
inline void release_value(Value& value) {
  Arena::release(value.block);
  value.block = nullptr;
}

// A read-only view of an Array, and the reverse.
Value borrow_value(const Array& array);
Array borrow_array(const Value& value);

}  // namespace switchyard::detail
