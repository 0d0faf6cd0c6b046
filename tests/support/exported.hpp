#pragma once
// Runs exported models through the C API of the small runtime.

#include <switchyard/runtime.h>

#include "support/support.hpp"

namespace switchyard::tests {

using Runtime = std::unique_ptr<sy_predictor, decltype(&sy_close)>;

// Throws sy_last_error, unless all went well.
void must(sy_status status);

std::string exported_bytes(const Model& model);
// These set `options.size`.
Runtime open_bytes(const std::string& bytes, sy_options options = {});
Runtime open_exported(const Model& model, sy_options options = {});

// Resizes the inputs, and fills them.
void feed_runtime(sy_predictor* predictor, const std::vector<Array>& inputs);
std::vector<Array> runtime_outputs(const sy_predictor* predictor);
std::vector<Array> run_runtime(sy_predictor* predictor, const std::vector<Array>& inputs);

// Passes if, given one seed, the runtime gives what a Predictor does for each feed in turn, or the
// same error. In a model without float64, that is bit for bit. At least one feed must run.
testing::AssertionResult same_after_export(const Model& model,
                                           const std::vector<std::vector<Array>>& feeds);

// The feed, and the same with no rows and with one in the first `batched` arrays.
std::vector<std::vector<Array>> with_fewer_rows(const std::vector<Array>& feed,
                                                std::size_t batched);

}  // namespace switchyard::tests
