#pragma once

#include "core/dims.hpp"

namespace switchyard::detail {

// A tape is (steps, planes, rows, units). A step is linear in the gradients that reach it, so the
// tape holds the factors of that map, and the backward scan needs no activation.
namespace tape_plane {
enum Place : std::uint8_t {
  previous_h,
  first_gate,           // For each gate, from the gradient of what it feeds to its own.
  update = 4,           // GRU
  reset = 5,            // GRU
  forget = 5,           // LSTM
  cell_from_output = 6  // LSTM
};
}  // namespace tape_plane

template <class T>
struct Planes {
  T* data = nullptr;
  Index stride = 0;

  T* operator[](Index plane) const { return data + plane * stride; }
  Planes from(Index plane) const { return {(*this)[plane], stride}; }
  Planes shifted(Index elements) const { return {data + elements, stride}; }
};

}  // namespace switchyard::detail
