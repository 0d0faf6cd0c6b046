#pragma once
// One batch, as a value. No executor knows of it until it is bound, just before a run.

#include <span>

#include "model/draws.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {

// Which of the caller's rows make a batch: those in `numbers`, or without it those from `first`.
struct BatchRows {
  Index count = 0;
  Index first = 0;
  const Index* numbers = nullptr;
  Index block = 0;  // For inputs that hold a block for each batch.
};

struct LoadedBatch {
  struct Input {
    const void* data;
    Dims shape;
  };

  // Sets the executor's inputs, and returns the options to run it with.
  RunOptions bind(Executor& executor, const Draw& draw) const {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      executor.set_input(i, inputs[i].data, inputs[i].shape);
    return {.seed = draw.seed,
            .step = draw.step,
            .rows = rows.count,
            .first_row = rows.first,
            .row_numbers = rows.numbers,
            .row_share = row_share};
  }

  BatchRows rows;
  std::span<const Input> inputs;  // One for each parameter of the plan.
  double row_share = 1;           // Of a batch that several processes split.
};

}  // namespace switchyard::detail
