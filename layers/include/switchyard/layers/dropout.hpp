#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct DropoutOptions {
  /// The shape of the draw, which broadcasts to the input. None stands for the input's size.
  std::optional<Shape> noise_shape{};
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// In training, zeroes a share `rate`, in [0, 1), of the values and scales up the rest.
class Dropout : public Layer {
 public:
  explicit Dropout(double rate, DropoutOptions options = {});
};

}  // namespace switchyard::layers
