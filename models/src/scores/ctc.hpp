#pragma once

#include <switchyard/tensor.hpp>

namespace switchyard::detail {

// Connectionist temporal classification: for each row, minus the log of the probability of all
// paths that spell its labels. Class 0 is the blank, and also pads the labels.
Tensor ctc_loss(const Tensor& labels, const Tensor& logits);

}  // namespace switchyard::detail
