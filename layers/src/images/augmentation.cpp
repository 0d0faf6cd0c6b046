// The layers that change images at random in training.
#include <numbers>

#include "images/image_layer.hpp"
#include "images/sampling.hpp"

namespace switchyard {
namespace detail {

using layers::Factor;

template <>
struct Codec<Factor> {
  static Config write(const Factor& factor) { return Config::List{factor.low, factor.high}; }
  static Factor read(const Config& config) {
    if (!config.is_list()) return config.real();
    require(config.list().size() == 2, "needs one number or two, got {}", config);
    return {config.at(0).real(), config.at(1).real()};
  }
};

namespace {

void put_in_order(Factor& factor) {
  require(std::isfinite(factor.low) && std::isfinite(factor.high), "a factor must be finite");
  factor = {std::min(factor.low, factor.high), std::max(factor.low, factor.high)};
}

template <class Options>
class Augmentation : public ImageLayer {
 public:
  explicit Augmentation(Options options) : ImageLayer(options), options_(std::move(options)) {}

  void fields(Fields& f) override {
    ImageLayer::fields(f);
    f("seed", options_.seed);
  }

 protected:
  virtual Tensor changed(const Tensor& x) const = 0;

  Tensor transformed(const Tensor& x) const override {
    return ops::cond(
        ops::training(), [&] { return changed(x); }, [&] { return x; });
  }

  // As (rows, 1, 1).
  Tensor draw(const Tensor& x, const Factor& range) const {
    return range.low + (range.high - range.low) *
                           ops::random_uniform({dim(x, 0), 1, 1}, x.dtype(), options_.seed);
  }

  Options options_;
};

class RandomFlipImpl : public Augmentation<layers::NoiseOptions> {
 public:
  explicit RandomFlipImpl(std::string mode = "horizontal_and_vertical",
                          layers::NoiseOptions options = {})
      : Augmentation(std::move(options)), mode_(std::move(mode)) {}

  std::string class_name() const override { return "RandomFlip"; }

  void fields(Fields& f) override {
    Augmentation::fields(f);
    f("mode", mode_);
  }

  void configure() override {
    position_among("mode", mode_, {"horizontal", "vertical", "horizontal_and_vertical"});
  }

 protected:
  Tensor changed(const Tensor& x) const override {
    const auto perhaps_flipped = [&](const Tensor& y, int axis) {
      return ops::where(ops::expand_dims(draw(x, 1), -1) < 0, ops::flip(y, axis), y);
    };
    const Tensor y = mode_ == "vertical" ? x : perhaps_flipped(x, 2);
    return mode_ == "horizontal" ? y : perhaps_flipped(y, 1);
  }

 private:
  std::string mode_;
};

enum class Warp : std::uint8_t { rotation, zoom, translation };

class RandomWarpImpl : public Augmentation<layers::WarpOptions> {
 public:
  explicit RandomWarpImpl(Warp warp, Factor first = 0, std::optional<Factor> for_width = {},
                          layers::WarpOptions options = {})
      : Augmentation(std::move(options)), warp_(warp), first_(first), for_width_(for_width) {}

  std::string class_name() const override {
    constexpr std::array names = {"RandomRotation", "RandomZoom", "RandomTranslation"};
    return names.at(static_cast<std::size_t>(warp_));
  }

  void fields(Fields& f) override {
    Augmentation::fields(f);
    f.required(warp_ == Warp::rotation ? "factor" : "height_factor", first_);
    if (warp_ != Warp::rotation) f("width_factor", for_width_);
    f("fill_mode", options_.fill_mode);
    f("fill_value", options_.fill_value);
    f("interpolation", options_.interpolation);
  }

  void configure() override {
    check_warp_options(options_);
    put_in_order(first_);
    if (for_width_) put_in_order(*for_width_);
    require(warp_ != Warp::translation || for_width_, "needs a width_factor");
    for (const Factor& factor : {first_, for_width_.value_or(first_)}) {
      require(warp_ == Warp::rotation || (factor.low >= -1 && factor.high <= 1),
              "a factor must be within [-1, 1], got ({}, {})", factor.low, factor.high);
    }
  }

 protected:
  Tensor changed(const Tensor& x) const override {
    const auto size = [&](int axis) { return ops::cast(dim(x, axis), x.dtype()); };
    const Tensor middle_y = (size(1) - 1) / 2, middle_x = (size(2) - 1) / 2;
    const Tensor down = ops::expand_dims(ops::arange(dim(x, 1)), 1) - middle_y;
    const Tensor across = ops::arange(dim(x, 2)) - middle_x;
    const auto sampled = [&](const Tensor& from_y, const Tensor& from_x) {
      return sample_images(x, from_y + middle_y, from_x + middle_x, options_);
    };
    const Tensor first = draw(x, first_);
    if (warp_ == Warp::rotation) {
      const Tensor angle = first * (2 * std::numbers::pi);
      const Tensor cosine = ops::cos(angle), sine = ops::sin(angle);
      return sampled(across * sine + down * cosine, across * cosine - down * sine);
    }
    const Tensor second = for_width_ ? draw(x, *for_width_) : first;
    return warp_ == Warp::zoom ? sampled(down * (1 + first), across * (1 + second))
                               : sampled(down - first * size(1), across - second * size(2));
  }

 private:
  Warp warp_;
  Factor first_;
  std::optional<Factor> for_width_;
};

enum class Tone : std::uint8_t { brightness, contrast };

class RandomToneImpl : public Augmentation<layers::ColorOptions> {
 public:
  explicit RandomToneImpl(Tone tone, Factor factor = 0, layers::ColorOptions options = {})
      : Augmentation(std::move(options)),
        tone_(tone),
        factor_(factor),
        range_(options_.value_range[0], options_.value_range[1]) {}

  std::string class_name() const override {
    return tone_ == Tone::brightness ? "RandomBrightness" : "RandomContrast";
  }

  void fields(Fields& f) override {
    Augmentation::fields(f);
    f.required("factor", factor_);
    f("value_range", range_);
  }

  void configure() override {
    put_in_order(factor_);
    put_in_order(range_);
    if (tone_ == Tone::contrast) factor_.low = std::max(factor_.low, 0.0);
    require(factor_.low >= -1 && factor_.low <= 1, "the factor cannot start at {}", factor_.low);
  }

 protected:
  Tensor changed(const Tensor& x) const override {
    if (tone_ == Tone::brightness)
      return clipped(x + ops::expand_dims(draw(x, factor_), -1) * (range_.high - range_.low));
    const Tensor mean = ops::mean(x, {1, 2}, true);
    const Tensor gain = draw(x, {1 - factor_.low, 1 + factor_.high});
    return clipped((x - mean) * ops::expand_dims(gain, -1) + mean);
  }

 private:
  Tensor clipped(const Tensor& x) const { return ops::clip(x, range_.low, range_.high); }

  Tone tone_;
  Factor factor_, range_;
};

}  // namespace

LayerList augmentation_layers() {
  return {blank<RandomFlipImpl>,
          blank<RandomWarpImpl, Warp::rotation>,
          blank<RandomWarpImpl, Warp::zoom>,
          blank<RandomWarpImpl, Warp::translation>,
          blank<RandomToneImpl, Tone::brightness>,
          blank<RandomToneImpl, Tone::contrast>};
}

}  // namespace detail

using namespace detail;

layers::RandomFlip::RandomFlip(std::string mode, NoiseOptions options)
    : Layer(configured<RandomFlipImpl>(std::move(mode), std::move(options))) {}

layers::RandomRotation::RandomRotation(Factor factor, WarpOptions options)
    : Layer(configured<RandomWarpImpl>(Warp::rotation, factor, std::nullopt, std::move(options))) {}

layers::RandomZoom::RandomZoom(Factor height_factor, std::optional<Factor> width_factor,
                               WarpOptions options)
    : Layer(configured<RandomWarpImpl>(Warp::zoom, height_factor, width_factor,
                                       std::move(options))) {}

layers::RandomTranslation::RandomTranslation(Factor height_factor, Factor width_factor,
                                             WarpOptions options)
    : Layer(configured<RandomWarpImpl>(Warp::translation, height_factor, width_factor,
                                       std::move(options))) {}

layers::RandomBrightness::RandomBrightness(Factor factor, ColorOptions options)
    : Layer(configured<RandomToneImpl>(Tone::brightness, factor, std::move(options))) {}

layers::RandomContrast::RandomContrast(Factor factor, ColorOptions options)
    : Layer(configured<RandomToneImpl>(Tone::contrast, factor, std::move(options))) {}

}  // namespace switchyard
