#pragma once
// Predicts whole sequences by streaming them, so that the two can be compared.

#include "model/model_impl.hpp"

namespace switchyard::detail {

Outputs predict_in_pieces(ModelImpl& model, const Feed& x, const PredictOptions& options);

}  // namespace switchyard::detail
