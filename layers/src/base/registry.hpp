#pragma once
// The built-in layers by their Keras class names.

#include "base/builtin.hpp"

namespace switchyard::detail {

// Makes a layer with default settings, for `fields` to fill.
using LayerFactory = std::shared_ptr<BuiltinLayer> (*)();
using LayerList = std::vector<LayerFactory>;

template <class T, auto... arguments>
std::shared_ptr<BuiltinLayer> blank() {
  return std::make_shared<T>(arguments...);
}

// By class name.
const std::map<std::string, LayerFactory, std::less<>>& layer_factories();

// One list for each family.
LayerList activation_layers();
LayerList attention_layers();
LayerList batch_normalization_layers();
LayerList bidirectional_layers();
LayerList convolution_layers();
LayerList core_layers();
LayerList embedding_layers();
LayerList expert_layers();
LayerList merging_layers();
LayerList pooling_layers();
LayerList preprocessing_layers();
LayerList recurrent_layers();
LayerList regularization_layers();
LayerList reshaping_layers();
LayerList resizing_layers();
LayerList row_normalization_layers();
LayerList sequence_layers();

// A registered layer as Keras's {module, class_name, config}, and back.
bool is_registered(const Layer& layer);
Config write_builtin(const Layer& layer);
Layer read_builtin(const Config& object);

// While one exists on this thread, it writes and reads the layers that others hold in their
// settings, as TimeDistributed does. Without one, those must be registered layers.
class ForeignLayers {
 public:
  ForeignLayers();
  virtual ~ForeignLayers();
  ForeignLayers(const ForeignLayers&) = delete;
  ForeignLayers& operator=(const ForeignLayers&) = delete;

  virtual Config write(const Layer& layer) = 0;
  virtual Layer read(const Config& object) = 0;

 private:
  ForeignLayers* outer_;
};

}  // namespace switchyard::detail
