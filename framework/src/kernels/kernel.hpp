#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "core/attributes.hpp"
#include "kernels/finisher.hpp"
#include "kernels/threads.hpp"
#include "kernels/value.hpp"

namespace switchyard::detail {

struct OpDef;
class StreamMemory;

// The number of an added loss, and a RunContext::turn.
using LossInTurn = std::pair<int, std::uint64_t>;

// Where and how a list of steps runs.
struct RunContext {
  Arena* arena = nullptr;
  Threads* threads = nullptr;
  bool tuned = false;
  bool weights_outgrow_caches = false;
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  double row_share = 1;  // Of the batch, in a per-row branch.
  // Tells the turns of the enclosing loops apart, and is 0 outside all. A turn's gradient has the
  // same number.
  std::uint64_t turn = 0;
  // The added losses that count, in ascending order. Filled once the forward steps have run.
  const std::vector<LossInTurn>* counted_losses = nullptr;
  StreamMemory* stream = nullptr;
};

// What a kernel sees. Outputs have their shapes and uninitialised memory, all row-major.
class Kernel {
 public:
  Kernel(const OpDef& op, const Attributes& attributes, std::span<Value* const> inputs,
         Value* outputs, const void* prepared, const RunContext& context)
      : op_(op),
        attributes_(attributes),
        inputs_(inputs),
        outputs_(outputs),
        prepared_(prepared),
        context_(context) {}
  ~Kernel() {
    for (int i = 0; i < scratch_count_; ++i) Arena::release(scratch_[i]);
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  int count() const { return static_cast<int>(inputs_.size()); }
  const Value& in(int i) const { return *inputs_[i]; }
  std::span<Value* const> inputs() const { return inputs_; }
  const Value& out(int i) const { return outputs_[i]; }
  bool wants(int output) const { return !out(output).is_left_out(); }
  const OpDef& op() const { return op_; }
  const Attributes& settings() const { return attributes_; }
  template <class Settings>
  const Settings& attributes() const {
    return attributes_.as<Settings>();
  }
  // What OpDef::prepare returned, or null.
  const void* prepared() const { return prepared_; }

  const RunContext& context() const { return context_; }
  bool tuned() const { return context_.tuned; }
  // Whether the tuned float32 kernels apply to input 0.
  bool tuned_float() const { return tuned() && in(0).dtype == float32; }
  Threads& threads() const { return *context_.threads; }

  // Uninitialised memory until the kernel returns. Take it before going parallel.
  template <class T>
  T* scratch(Index elements) {
    scratch_.at(scratch_count_) = context_.arena->take(elements * static_cast<Index>(sizeof(T)));
    return static_cast<T*>(scratch_[scratch_count_++]->data());
  }

  // For ops with the flag takes_finish. A kernel that takes it must apply it to all of output 0;
  // what is still here afterwards is left to the executor.
  void offer_finish(const Finish& finish) { finish_ = finish; }
  Finish take_finish() { return std::exchange(finish_, {}); }

  // For ops with the flag manages_outputs. An output that is given no value is absent.
  void allocate(int output, const Dims& shape) {
    outputs_[output].set_shape(shape);
    allocate_value(outputs_[output], *context_.arena);
  }
  void alias(int output, int input) { alias_value(outputs_[output], in(input)); }
  Value& managed(int output) { return outputs_[output]; }

 private:
  const OpDef& op_;
  const Attributes& attributes_;
  std::span<Value* const> inputs_;
  Value* outputs_;
  const void* prepared_;
  const RunContext& context_;
  Finish finish_;
  std::array<Block*, 24> scratch_;
  int scratch_count_ = 0;
};

}  // namespace switchyard::detail
