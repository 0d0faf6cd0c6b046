#pragma once
// Layers that make one tensor out of several.
//
// The element-wise ones broadcast, and an input of lower rank gets its missing axes after the batch
// axis. Their mask is the OR of the inputs' masks, and there is none if an input has none.

#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/ops/reductions.hpp>

namespace switchyard::layers {

class Add : public Layer {
 public:
  explicit Add(LayerOptions options = {});
};

/// The first input minus the second. Throws on any other count.
class Subtract : public Layer {
 public:
  explicit Subtract(LayerOptions options = {});
};

class Average : public Layer {
 public:
  explicit Average(LayerOptions options = {});
};

/// An input takes no part at the steps that its mask leaves out; so too in Maximum and Minimum.
class Multiply : public Layer {
 public:
  explicit Multiply(LayerOptions options = {});
};

class Maximum : public Layer {
 public:
  explicit Maximum(LayerOptions options = {});
};

class Minimum : public Layer {
 public:
  explicit Minimum(LayerOptions options = {});
};

struct ConcatenateOptions {
  int axis = -1;
  bool trainable = true;
  std::string name{};
};

/// Joins inputs that agree on every other axis. Beside a masked input, one with no mask is valid.
class Concatenate : public Layer {
 public:
  explicit Concatenate(ConcatenateOptions options = {});
};

struct DotOptions {
  /// Scales both sides to unit length first, which gives the cosine.
  bool normalize = false;
  bool trainable = true;
  std::string name{};
};

/// Contracts two inputs row by row, along one axis for both or one for each, other than the batch
/// axis. The other axes of the first input come before those of the second; two vectors give (1).
class Dot : public Layer {
 public:
  explicit Dot(ops::Axes axes, DotOptions options = {});
};

}  // namespace switchyard::layers
