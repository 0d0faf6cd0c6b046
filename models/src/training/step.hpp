#pragma once
// One step of training or evaluation. It happens whole or not at all.

#include "training/examples.hpp"
#include "training/exchange.hpp"

namespace switchyard::detail {

// Scores this process's share of a batch of `total_rows`, adds that to `totals`, and applies what
// the whole batch asks for. If a training step would apply anything that is not finite, changes
// nothing and returns what that was.
[[nodiscard]] std::string take_step(ModelImpl& model, const Share& share, Index total_rows,
                                    bool training, Exchange& exchange, Totals& totals);

// Throws the error for a step that was refused.
[[noreturn]] void fail_step(const std::string& refusal, std::string_view place);

}  // namespace switchyard::detail
