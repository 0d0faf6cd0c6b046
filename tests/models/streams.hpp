#pragma once
// Feeds sequences to a streaming Predictor.

#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/reshaping.hpp>
#include <switchyard/layers/resizing.hpp>
#include <switchyard/layers/sequences.hpp>

#include "support/support.hpp"

namespace switchyard::tests {

// Steps `begin` up to `end` of axis 1.
Array steps_between(const Array& x, std::int64_t begin, std::int64_t end);

// Runs those steps of the streamed inputs, beside the others, and gives the float32 outputs.
std::vector<Array> run_piece(Predictor& stream, const std::vector<Array>& inputs,
                             std::int64_t begin, std::int64_t end);

// Passes if each of these pieces gives its part of what `predict` gives for the whole. An output
// that lacks the steps is compared after the last piece, and with a free length after each.
testing::AssertionResult streams_in_pieces(const Model& model, const std::vector<Array>& inputs,
                                           const std::vector<int>& pieces,
                                           PredictorOptions options = {});

testing::AssertionResult refuses_to_stream(const Model& model,
                                           const std::vector<std::string>& words);

Layer causal_attention(const Layer& attention);
// Adds a learned vector for each position.
Layer learned_positions(std::int64_t count, std::int64_t width);

}  // namespace switchyard::tests
