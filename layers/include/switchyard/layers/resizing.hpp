#pragma once
// The 1D layers take (rows, steps, channels), the 2D layers (rows, height, width, channels), and
// the 3D layers (rows, depth, height, width, channels).
// The mask is dropped.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/layers/per_axis.hpp>

namespace switchyard::layers {

/// Cells at the two ends of an axis: `1` or `{1, 2}`. Neither can be negative.
struct Margin {
  Margin(std::int64_t both) : before(both), after(both) {}
  Margin(std::int64_t front, std::int64_t back) : before(front), after(back) {}

  std::int64_t before, after;
};

class ZeroPadding1D : public Layer {
 public:
  explicit ZeroPadding1D(Margin padding = 1, LayerOptions options = {});
};

/// Takes `1`, `{height, width}` or `{{top, bottom}, {left, right}}`, as does Cropping2D.
class ZeroPadding2D : public Layer {
 public:
  explicit ZeroPadding2D(std::int64_t padding = 1, LayerOptions options = {});
  explicit ZeroPadding2D(std::initializer_list<Margin> padding, LayerOptions options = {});
};

/// Cropping throws if it leaves nothing of an axis whose size is known.
class Cropping1D : public Layer {
 public:
  explicit Cropping1D(Margin cropping = 1, LayerOptions options = {});
};

class Cropping2D : public Layer {
 public:
  explicit Cropping2D(std::int64_t cropping = 0, LayerOptions options = {});
  explicit Cropping2D(std::initializer_list<Margin> cropping, LayerOptions options = {});
};

/// Repeats each step `size` times.
class UpSampling1D : public Layer {
 public:
  explicit UpSampling1D(std::int64_t size = 2, LayerOptions options = {});
};

struct UpSampling2DOptions {
  /// Or any other of `ops::image::resize`.
  std::string interpolation = "nearest";
  bool trainable = true;
  std::string name{};
};

/// Multiplies the height and the width by `size`.
class UpSampling2D : public Layer {
 public:
  explicit UpSampling2D(PerAxis size = 2, UpSampling2DOptions options = {});
};

class ZeroPadding3D : public Layer {
 public:
  explicit ZeroPadding3D(std::int64_t padding = 1, LayerOptions options = {});
  explicit ZeroPadding3D(std::initializer_list<Margin> padding, LayerOptions options = {});
};

class Cropping3D : public Layer {
 public:
  explicit Cropping3D(std::int64_t cropping = 1, LayerOptions options = {});
  explicit Cropping3D(std::initializer_list<Margin> cropping, LayerOptions options = {});
};

class UpSampling3D : public Layer {
 public:
  explicit UpSampling3D(PerAxis size = 2, LayerOptions options = {});
};

}  // namespace switchyard::layers
