// The layers that bring images to one size.
#include <switchyard/layers/images.hpp>

#include "images/image_layer.hpp"
#include "ops/composed/entries.hpp"
#include "ops/composed/resize.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard {
namespace detail {
namespace {

class FramingLayer : public ImageLayer {
 public:
  template <class Options>
  FramingLayer(Index height, Index width, const Options& options)
      : ImageLayer(options), height_(height), width_(width) {}

  void fields(Fields& f) override {
    ImageLayer::fields(f);
    f.required("height", height_);
    f.required("width", width_);
  }

  void configure() override {
    for (const Index size : {height_, width_})
      require(size > 0 && size <= largest_step, "a height or width cannot be {}", size);
  }

 protected:
  // `start` tells where the window begins on an axis, from the pixels that there are to spare.
  Tensor window(const Tensor& x, const std::function<Tensor(const Tensor&)>& start) const {
    const Tensor spare_height = dim(x, 1) - tensor_of(height_);
    const Tensor spare_width = dim(x, 2) - tensor_of(width_);
    const auto cut = [&] {
      const Tensor rows = take_run(x, 1, start(spare_height), tensor_of(height_));
      return take_run(rows, 2, start(spare_width), tensor_of(width_));
    };
    return ops::cond((spare_height >= 0) & (spare_width >= 0), cut, [&] { return fitted(x); },
                     {std::string(hidden_switch)});
  }

  Tensor fitted(const Tensor& x) const {
    return ops::image::resize(x, height_, width_, {.crop_to_aspect_ratio = true});
  }

  Index height_, width_;
};

class ResizingImpl : public FramingLayer {
 public:
  explicit ResizingImpl(Index height = 0, Index width = 0,
                        const layers::ResizingOptions& given = {})
      : FramingLayer(height, width, given),
        options_{given.interpolation, given.antialias, given.crop_to_aspect_ratio,
                 given.pad_to_aspect_ratio, given.fill_value} {}

  std::string class_name() const override { return "Resizing"; }

  void fields(Fields& f) override {
    FramingLayer::fields(f);
    f("interpolation", options_.interpolation);
    f("crop_to_aspect_ratio", options_.crop_to_aspect_ratio);
    f.unless_default("pad_to_aspect_ratio", options_.pad_to_aspect_ratio);
    f.unless_default("fill_value", options_.fill_value);
    f.unless_default("antialias", options_.antialias);
    f.fixed("fill_mode", "constant");
  }

  void configure() override {
    FramingLayer::configure();
    check_resize_options(options_);
  }

  // As in Keras, integers stay whole.
  Tensor forward(const Tensor& x) override {
    const Tensor y = FramingLayer::forward(x);
    return is_real(x.dtype()) ? y : ops::cast(ops::cast(ops::round(y), x.dtype()), y.dtype());
  }

 protected:
  Tensor transformed(const Tensor& x) const override {
    return ops::image::resize(x, height_, width_, options_);
  }

 private:
  ops::image::ResizeOptions options_;
};

class CenterCropImpl : public FramingLayer {
 public:
  explicit CenterCropImpl(Index height = 0, Index width = 0, const LayerOptions& options = {})
      : FramingLayer(height, width, options) {}

  std::string class_name() const override { return "CenterCrop"; }

 protected:
  Tensor transformed(const Tensor& x) const override {
    return window(x, [](const Tensor& spare) { return ops::floor_divide(spare, 2); });
  }
};

class RandomCropImpl : public FramingLayer {
 public:
  explicit RandomCropImpl(Index height = 0, Index width = 0, layers::RandomCropOptions options = {})
      : FramingLayer(height, width, options), options_(std::move(options)) {}

  std::string class_name() const override { return "RandomCrop"; }

  void fields(Fields& f) override {
    FramingLayer::fields(f);
    f("seed", options_.seed);
    f.unless_default("resizes_in_prediction", options_.resizes_in_prediction);
  }

 protected:
  Tensor transformed(const Tensor& x) const override {
    const auto anywhere = [&](const Tensor& spare) {
      return ops::cast(ops::random_uniform({}, float64, options_.seed) * (spare + 1), int32);
    };
    return ops::cond(
        ops::training(), [&] { return window(x, anywhere); },
        [&] { return options_.resizes_in_prediction ? fitted(x) : x; });
  }

 private:
  layers::RandomCropOptions options_;
};

}  // namespace

LayerList framing_layers() {
  return {blank<ResizingImpl>, blank<CenterCropImpl>, blank<RandomCropImpl>};
}

}  // namespace detail

using namespace detail;

layers::Resizing::Resizing(std::int64_t height, std::int64_t width, ResizingOptions options)
    : Layer(configured<ResizingImpl>(height, width, std::move(options))) {}

layers::CenterCrop::CenterCrop(std::int64_t height, std::int64_t width, LayerOptions options)
    : Layer(configured<CenterCropImpl>(height, width, std::move(options))) {}

layers::RandomCrop::RandomCrop(std::int64_t height, std::int64_t width, RandomCropOptions options)
    : Layer(configured<RandomCropImpl>(height, width, std::move(options))) {}

}  // namespace switchyard
