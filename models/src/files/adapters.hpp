#pragma once
// What a layer means in a file from Keras but not here, as ordinary ops around our layer. Each of
// these is a CallAdapter.

#include "base/state.hpp"

namespace switchyard::detail::adapters {

using Adapter = std::remove_pointer_t<CallAdapter>;

// Where a layer keeps another that is its activation. Keras's weights files have the same folder.
inline constexpr const char* activation_slot = "activation";
// Undefined if it has none.
Layer activation_of(const Layer& layer);

Adapter activate_by_layer;
Adapter put_channels_first;
Adapter pad_causally;

// Keras 2's rules.
Adapter ignore_masks;
Adapter intersect_masks;
Adapter concatenate_masks;
Adapter add_mask_to_logits;
Adapter refuse_feature_mask;
Adapter take_steps_as_rows;

}  // namespace switchyard::detail::adapters
