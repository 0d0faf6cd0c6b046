#pragma once
// Predicts whole sequences by streaming them, so that the two can be compared.

#include <switchyard/model.hpp>

#include "compiler/session.hpp"
#include "feeding/batches.hpp"

namespace switchyard::detail {

class PieceRunner {
 public:
  PieceRunner(const ModelGraph& graph, const Feed& x, const PredictOptions& options);

  // The outputs for one batch. Stateful layers start from their states, and leave them.
  std::vector<Array> run(const LoadedBatch& batch, Draws& draws);

 private:
  Index piece_;
  std::size_t outputs_;
  Session session_;
};

}  // namespace switchyard::detail
