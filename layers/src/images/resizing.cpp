#include <switchyard/layers/resizing.hpp>

#include "base/families.hpp"
#include "base/spatial.hpp"
#include "ops/composed/entries.hpp"
#include "ops/composed/resize.hpp"

namespace switchyard {
namespace detail {

using layers::Margin;

template <>
struct Codec<Margin> {
  static Config write(const Margin& margin) { return Config::List{margin.before, margin.after}; }
  static Margin read(const Config& config) {
    if (!config.is_list()) return config.integer();
    require(config.list().size() == 2, "needs one number or two, got {}", config);
    return {config.at(0).integer(), config.at(1).integer()};
  }
};

namespace {

enum class Border : std::uint8_t { padding, cropping };

class BorderImpl : public BuiltinLayer {
 public:
  BorderImpl(Border border, int rank, std::vector<Margin> margins = {Margin(0)},
             const LayerOptions& options = {})
      : BuiltinLayer(options), border_(border), rank_(rank), margins_(std::move(margins)) {}

  std::string class_name() const override {
    return fmt::format("{}{}D", border_ == Border::padding ? "ZeroPadding" : "Cropping", rank_);
  }

  void fields(Fields& f) override {
    if (rank_ == 1) {
      f.required(setting(), margins_[0]);
    } else {
      f.required(setting(), margins_);
    }
    f.fixed("data_format", "channels_last");
  }

  void configure() override {
    if (margins_.size() == 1) margins_.assign(rank_, Margin(margins_[0]));
    require(std::ssize(margins_) == rank_, "{} has {} entries, for {} spatial axes", setting(),
            margins_.size(), rank_);
    for (const Margin& margin : margins_) {
      for (const Index cells : {margin.before, margin.after})
        require(cells >= 0 && std::in_range<int>(cells), "{} cannot be {}", setting(), cells);
    }
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    return border_ == Border::padding ? padded(x) : cropped(x);
  }

 private:
  std::string setting() const { return border_ == Border::padding ? "padding" : "cropping"; }

  Tensor padded(const Tensor& x) const {
    std::vector<std::array<Index, 2>> widths(rank_ + 2);
    for (int i = 0; i < rank_; ++i) widths[i + 1] = {margins_[i].before, margins_[i].after};
    return ops::pad(x, widths);
  }

  Tensor cropped(const Tensor& x) const {
    std::vector<ops::Range> ranges(rank_ + 1);
    for (int axis = 1; axis <= rank_; ++axis) {
      const auto [before, after] = margins_[axis - 1];
      require(dims_of(x)[axis] < 0 || dims_of(x)[axis] > before + after,
              "cropping {} and {} leaves nothing of axis {} of shape {}", before, after, axis,
              dims_of(x));
      ranges[axis].start = before;
      if (after > 0) ranges[axis].stop = -after;
    }
    return ops::slice(x, ranges);
  }

  Border border_;
  int rank_;
  std::vector<Margin> margins_;
};

// Each new entry lies between an old one and a neighbour; at the edges, that is the entry itself.
Tensor interpolate_entries(const Tensor& x, int axis, Index factor) {
  const auto part = [&](const ops::Range& range) {
    std::vector<ops::Range> ranges(axis + 1);
    ranges[axis] = range;
    return ops::slice(x, ranges);
  };
  const Tensor previous = ops::concatenate({part({.stop = 1}), part({.stop = -1})}, axis);
  const Tensor next = ops::concatenate({part({.start = 1}), part({.start = -1})}, axis);
  ops::Extents along_factor(x.rank() - axis, 1);
  along_factor[0] = factor;
  const Tensor offsets =
      ops::reshape((ops::cast(ops::arange(factor), x.dtype()) + 0.5) / factor - 0.5, along_factor);
  const auto term = [&](const Tensor& values, const Tensor& weights) {
    return ops::expand_dims(values, axis + 1) * weights;
  };
  const Tensor pieces = term(previous, ops::relu(-offsets)) + term(x, 1 - ops::abs(offsets)) +
                        term(next, ops::relu(offsets));
  return merge_into_axis(pieces, x, axis, factor);
}

class UpSamplingImpl : public BuiltinLayer {
 public:
  explicit UpSamplingImpl(int rank, layers::PerAxis size = 2,
                          const layers::UpSampling2DOptions& options = {})
      : BuiltinLayer(options),
        rank_(rank),
        size_(std::move(size)),
        interpolation_(options.interpolation) {}

  std::string class_name() const override { return fmt::format("UpSampling{}D", rank_); }

  void fields(Fields& f) override {
    if (rank_ == 1) return f("size", size_.list[0]);
    f("size", size_);
    if (rank_ == 2) f("interpolation", interpolation_);
    f.fixed("data_format", "channels_last");
  }

  void configure() override {
    spell_out("size", size_, rank_);
    check_resize_options({.interpolation = interpolation_});
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    const bool repeats = interpolation_ == "nearest";
    if (!repeats && interpolation_ != "bilinear") {
      const auto enlarged = [&](int axis) {
        return dim(x, axis) * tensor_of(size_.list[axis - 1]);
      };
      return ops::image::resize(x, enlarged(1), enlarged(2), {.interpolation = interpolation_});
    }
    Tensor y = repeats ? x : as_real(x);
    // The last axis goes first, so that the larger pass moves whole rows.
    for (int axis = rank_; axis >= 1; --axis)
      y = (repeats ? repeat_entries : interpolate_entries)(y, axis, size_.list[axis - 1]);
    return y;
  }

 private:
  int rank_;
  layers::PerAxis size_;
  std::string interpolation_;
};

}  // namespace

LayerList resizing_layers() {
  return {blank<BorderImpl, Border::padding, 1>,
          blank<BorderImpl, Border::padding, 2>,
          blank<BorderImpl, Border::cropping, 1>,
          blank<BorderImpl, Border::cropping, 2>,
          blank<UpSamplingImpl, 1>,
          blank<UpSamplingImpl, 2>,
          blank<BorderImpl, Border::padding, 3>,
          blank<BorderImpl, Border::cropping, 3>,
          blank<UpSamplingImpl, 3>};
}

}  // namespace detail

using namespace detail;

layers::ZeroPadding1D::ZeroPadding1D(Margin padding, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::padding, 1, std::vector{padding}, options)) {}

layers::ZeroPadding2D::ZeroPadding2D(std::int64_t padding, LayerOptions options)
    : ZeroPadding2D({padding, padding}, std::move(options)) {}

layers::ZeroPadding2D::ZeroPadding2D(std::initializer_list<Margin> padding, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::padding, 2, padding, options)) {}

layers::Cropping1D::Cropping1D(Margin cropping, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::cropping, 1, std::vector{cropping}, options)) {}

layers::Cropping2D::Cropping2D(std::int64_t cropping, LayerOptions options)
    : Cropping2D({cropping, cropping}, std::move(options)) {}

layers::Cropping2D::Cropping2D(std::initializer_list<Margin> cropping, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::cropping, 2, cropping, options)) {}

layers::UpSampling1D::UpSampling1D(std::int64_t size, LayerOptions options)
    : Layer(configured<UpSamplingImpl>(
          1, size, UpSampling2DOptions{.trainable = options.trainable, .name = options.name})) {}

layers::UpSampling2D::UpSampling2D(PerAxis size, UpSampling2DOptions options)
    : Layer(configured<UpSamplingImpl>(2, std::move(size), options)) {}

layers::ZeroPadding3D::ZeroPadding3D(std::int64_t padding, LayerOptions options)
    : ZeroPadding3D({padding, padding, padding}, std::move(options)) {}

layers::ZeroPadding3D::ZeroPadding3D(std::initializer_list<Margin> padding, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::padding, 3, padding, options)) {}

layers::Cropping3D::Cropping3D(std::int64_t cropping, LayerOptions options)
    : Cropping3D({cropping, cropping, cropping}, std::move(options)) {}

layers::Cropping3D::Cropping3D(std::initializer_list<Margin> cropping, LayerOptions options)
    : Layer(configured<BorderImpl>(Border::cropping, 3, cropping, options)) {}

layers::UpSampling3D::UpSampling3D(PerAxis size, LayerOptions options)
    : Layer(configured<UpSamplingImpl>(
          3, std::move(size),
          UpSampling2DOptions{.trainable = options.trainable, .name = options.name})) {}

}  // namespace switchyard
