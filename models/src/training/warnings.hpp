#pragma once
// Tells of parts of a model that cannot learn, once for each compile.

#include "training/trainer.hpp"

namespace switchyard::detail {

void warn_of_weights(Trainer& trainer, const Scorer& scorer);
void warn_of_unadapted_layers(Trainer& trainer, const Model& model);
void warn_of_branches(Trainer& trainer, const RouteCounts& counts);

}  // namespace switchyard::detail
