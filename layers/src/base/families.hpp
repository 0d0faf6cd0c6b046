#pragma once
// How each family of built-in layers offers its classes to the catalog.

#include "base/builtin.hpp"

namespace switchyard::detail {

// Makes a layer with default settings, for `fields` to fill.
using LayerFactory = std::shared_ptr<BuiltinLayer> (*)();
using LayerList = std::vector<LayerFactory>;

template <class T, auto... arguments>
std::shared_ptr<BuiltinLayer> blank() {
  return std::make_shared<T>(arguments...);
}

// One list for each family.
LayerList activation_layers();
LayerList adaptive_pooling_layers();
LayerList attention_layers();
LayerList augmentation_layers();
LayerList batch_normalization_layers();
LayerList bidirectional_layers();
LayerList cell_layers();
LayerList conv_lstm_layers();
LayerList convolution_layers();
LayerList core_layers();
LayerList einsum_dense_layers();
LayerList embedding_layers();
LayerList encoding_layers();
LayerList expert_layers();
LayerList framing_layers();
LayerList lookup_layers();
LayerList merging_layers();
LayerList plain_attention_layers();
LayerList pooling_layers();
LayerList prediction_only_layers();
LayerList preprocessing_layers();
LayerList recurrent_layers();
LayerList regularization_layers();
LayerList reshaping_layers();
LayerList resizing_layers();
LayerList rnn_layers();
LayerList row_normalization_layers();
LayerList scaling_layers();
LayerList sequence_layers();
LayerList spectral_normalization_layers();

}  // namespace switchyard::detail
