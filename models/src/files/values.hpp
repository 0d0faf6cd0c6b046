#pragma once
// Arrays, tensor types and masks in a configuration.

#include "base/call.hpp"
#include "config/fields.hpp"

namespace switchyard::detail {

// As Keras writes a NumPy array: nested lists and a dtype. Reading also takes bare lists, packed
// arrays and numbers.
SWITCHYARD_DECLARE_CODEC(Array);
// Unknown sizes keep their symbols.
SWITCHYARD_DECLARE_CODEC(Type);
// For each value, whether it has a mask.
SWITCHYARD_DECLARE_CODEC(MaskLayout);

// Values and masks together.
std::size_t flat_count(const MaskLayout& layout);

template <class T>
Config written(const T& value) {
  return Codec<T>::write(value);
}
template <class T>
T read_as(const Config& config) {
  return Codec<T>::read(config);
}
// `otherwise` stands for null.
template <class T>
T read_as(const Config& config, T otherwise) {
  return config.is_null() ? otherwise : Codec<T>::read(config);
}

}  // namespace switchyard::detail
