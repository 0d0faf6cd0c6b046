#pragma once
// Layers that rearrange each row. All but Identity drop the mask.

#include <cstdint>
#include <switchyard/layer.hpp>
#include <vector>

namespace switchyard::layers {

class Identity : public Layer {
 public:
  explicit Identity(LayerOptions options = {});
};

/// Gives each row `target_shape`, in which one size may be -1, for whatever is left.
class Reshape : public Layer {
 public:
  explicit Reshape(std::vector<std::int64_t> target_shape, LayerOptions options = {});
};

/// Reorders the axes after the batch axis. `dims` lists each of 1, 2, ... once.
class Permute : public Layer {
 public:
  explicit Permute(std::vector<int> dims, LayerOptions options = {});
};

/// (rows, features) to (rows, n, features).
class RepeatVector : public Layer {
 public:
  explicit RepeatVector(std::int64_t n, LayerOptions options = {});
};

}  // namespace switchyard::layers
