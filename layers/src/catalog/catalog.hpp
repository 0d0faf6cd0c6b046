#pragma once
// The built-in layers by their Keras class names.

#include "base/families.hpp"

namespace switchyard::detail {

// By class name.
const std::map<std::string, LayerFactory, std::less<>>& layer_factories();

// A registered layer as Keras's {module, class_name, config}, and back. Without a function for
// them, the layers inside must be registered too.
bool is_registered(const Layer& layer);
Config write_builtin(const Layer& layer, const WriteLayer& write_inner = {});
Layer read_builtin(const Config& object, const ReadLayer& read_inner = {});

}  // namespace switchyard::detail
