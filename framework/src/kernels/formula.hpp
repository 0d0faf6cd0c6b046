#pragma once
// Element-wise functions in a row, run on tiles that stay in the first-level cache, so that only
// the inputs and the last result pass through memory.

#include <optional>
#include <span>
#include <vector>

#include "kernels/finisher.hpp"
#include "kernels/strided.hpp"
#include "kernels/surround.hpp"
#include "kernels/threads.hpp"
#include "kernels/value.hpp"

namespace switchyard::detail {

// Its terms are numbered: the inputs, the literals, and then the result of each instruction.
struct Formula {
  static constexpr int most_inputs = 6;
  static constexpr int most_terms = 48;

  struct alignas(cache_line) Literal {
    std::array<float, widest_vector> copies;
  };
  struct Instruction {
    Math math;
    std::array<std::uint8_t, 3> operands;
  };
  // One pass over a tile: an instruction, or several as a function with its surround.
  struct Sweep {
    Instruction instruction;
    std::optional<Surround> surround{};
    int result = 0;  // The last instruction that it stands for.
    int buffer = 0;  // For its result. Terms that are never alive together share one.
  };

  int inputs;
  std::span<const Literal> literals;
  std::span<const Instruction> instructions;
  std::span<const Sweep> sweeps{};
  int buffers = 1;

  // What the last two fields should be, given the others.
  std::pair<std::vector<Sweep>, int> planned_sweeps() const;
  // The same as limits on its only input, if it does no more than that.
  std::optional<Bounds> as_bounds() const;
};

// A formula with its tensors. They hold float32 or bytes, and the inputs broadcast to the output.
class BoundFormula final : public Finisher {
 public:
  BoundFormula(const Formula& formula, std::span<Value* const> inputs, const Value& output);

  void run(Threads& threads) const;
  // For a product that writes to the output, which is one of the inputs too.
  void finish(const Region& region, float* y, Index stride) const override;

 private:
  class Tiles;

  Formula formula_;
  std::span<Value* const> inputs_;
  const Value& output_;
  // Only if an input is neither one value nor as large as the output.
  std::optional<StridedLoop<Formula::most_inputs>> loop_;
};

}  // namespace switchyard::detail
