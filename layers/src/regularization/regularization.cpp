#include <switchyard/layers/regularization.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

// Perturbs its input in training, by an `amount` that is a rate unless a subclass says otherwise.
class NoiseLayer : public BuiltinLayer {
 public:
  explicit NoiseLayer(double amount = 0, const layers::NoiseOptions& options = {})
      : BuiltinLayer(options), amount_(amount), seed_(options.seed) {}

  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f.required("rate", amount_);
    f("seed", seed_);
    is_from_file_ = is_from_file_ || f.is_reading();
  }

  void configure() override {
    require((amount_ >= 0 && amount_ < 1) || (is_from_file_ && amount_ == 1),
            "the rate must be in [0, 1), got {}", amount_);
  }

  Tensor forward(const Tensor& input) override {
    Tensor x = as_real(input);
    if (amount_ == 0) return x;
    return ops::cond(
        ops::training(), [&] { return drops_all() ? x * 0 : perturbed(x); }, [&] { return x; });
  }

 protected:
  virtual Tensor perturbed(const Tensor& x) const = 0;
  virtual bool drops_all() const { return amount_ == 1; }
  Tensor normal_like(const Tensor& x) const {
    return ops::random_normal(extents_of(x), x.dtype(), seed_);
  }

  double amount_;
  std::optional<std::int64_t> seed_;
  bool is_from_file_ = false;  // Keras allows more than we do, and such a file must predict.
};

class DropoutImpl : public NoiseLayer {
 public:
  explicit DropoutImpl(double rate = 0, const layers::DropoutOptions& options = {})
      : NoiseLayer(rate, {options.seed, options.trainable, options.name}),
        noise_shape_(options.noise_shape) {}

  std::string class_name() const override { return "Dropout"; }

  void fields(Fields& f) override {
    NoiseLayer::fields(f);
    f("noise_shape", noise_shape_);
  }

 protected:
  Tensor perturbed(const Tensor& x) const override {
    if (!noise_shape_) return ops::dropout(x, amount_, seed_);
    return x * ops::dropout(ops::ones(noise_extents(x), x.dtype()), amount_, seed_);
  }

  ops::Extents noise_extents(const Tensor& x) const {
    if (!noise_shape_) return extents_of(x);
    const Shape& noise = *noise_shape_;
    ops::Extents shape;
    for (int axis = -noise.rank(); axis < 0; ++axis)
      shape.push_back(noise[axis].known() ? ops::Extent(noise[axis]) : dim(x, axis));
    return shape;
  }

 private:
  std::optional<Shape> noise_shape_;
};

class AlphaDropoutImpl : public DropoutImpl {
 public:
  using DropoutImpl::DropoutImpl;

  std::string class_name() const override { return "AlphaDropout"; }

 protected:
  Tensor perturbed(const Tensor& x) const override {
    constexpr double lowest_selu = -1.7580993408473766;
    const Tensor stays = ops::random_uniform(noise_extents(x), x.dtype(), seed_) >= amount_;
    const double gain = 1 / std::sqrt((1 - amount_) * (1 + amount_ * lowest_selu * lowest_selu));
    return gain * (ops::where(stays, x, lowest_selu) - lowest_selu * amount_);
  }
};

class GaussianNoiseImpl : public NoiseLayer {
 public:
  using NoiseLayer::NoiseLayer;

  std::string class_name() const override { return "GaussianNoise"; }

  void fields(Fields& f) override {
    f.required("stddev", amount_);
    f("seed", seed_);
    is_from_file_ = is_from_file_ || f.is_reading();
  }

  void configure() override {
    require(amount_ >= 0 && (amount_ <= 1 || is_from_file_), "stddev must be in [0, 1], got {}",
            amount_);
  }

 protected:
  bool drops_all() const override { return false; }
  Tensor perturbed(const Tensor& x) const override { return x + amount_ * normal_like(x); }
};

class GaussianDropoutImpl : public NoiseLayer {
 public:
  using NoiseLayer::NoiseLayer;

  std::string class_name() const override { return "GaussianDropout"; }

 protected:
  Tensor perturbed(const Tensor& x) const override {
    return x * (1 + std::sqrt(amount_ / (1 - amount_)) * normal_like(x));
  }
};

class SpatialDropoutImpl : public NoiseLayer {
 public:
  explicit SpatialDropoutImpl(int rank, double rate = 0, const layers::NoiseOptions& options = {})
      : NoiseLayer(rate, options), rank_(rank) {}

  std::string class_name() const override { return fmt::format("SpatialDropout{}D", rank_); }

  void fields(Fields& f) override {
    NoiseLayer::fields(f);
    f.fixed("data_format", "channels_last");
    // Early versions of Keras 3 write these two, and later ones refuse them.
    f.ignored("trainable");
    f.ignored("noise_shape");
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    return NoiseLayer::forward(x);
  }

 protected:
  Tensor perturbed(const Tensor& x) const override {
    ops::Extents channels(rank_ + 2, 1);
    channels.front() = dim(x, 0);
    channels.back() = dim(x, -1);
    return x * ops::dropout(ops::ones(channels, x.dtype()), amount_, seed_);
  }

 private:
  int rank_;
};

class ActivityRegularizationImpl : public BuiltinLayer {
 public:
  explicit ActivityRegularizationImpl(const layers::ActivityRegularizationOptions& options = {})
      : BuiltinLayer(options), l1_(options.l1), l2_(options.l2) {}

  std::string class_name() const override { return "ActivityRegularization"; }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f("l1", l1_);
    f("l2", l2_);
    f.ignored("activity_regularizer");
  }

  void configure() override { state().activity_regularizer = regularizers::L1L2(l1_, l2_); }
  Tensor forward(const Tensor& x) override { return as_real(x); }

 private:
  double l1_, l2_;
};

}  // namespace

LayerList regularization_layers() {
  return {blank<DropoutImpl>,           blank<GaussianNoiseImpl>,
          blank<GaussianDropoutImpl>,   blank<SpatialDropoutImpl, 1>,
          blank<SpatialDropoutImpl, 2>, blank<SpatialDropoutImpl, 3>,
          blank<AlphaDropoutImpl>,      blank<ActivityRegularizationImpl>};
}

}  // namespace detail

using namespace detail;

layers::Dropout::Dropout(double rate, DropoutOptions options)
    : Layer(configured<DropoutImpl>(rate, options)) {}
layers::GaussianNoise::GaussianNoise(double stddev, NoiseOptions options)
    : Layer(configured<GaussianNoiseImpl>(stddev, options)) {}

layers::GaussianDropout::GaussianDropout(double rate, NoiseOptions options)
    : Layer(configured<GaussianDropoutImpl>(rate, options)) {}

layers::SpatialDropout1D::SpatialDropout1D(double rate, NoiseOptions options)
    : Layer(configured<SpatialDropoutImpl>(1, rate, options)) {}

layers::SpatialDropout2D::SpatialDropout2D(double rate, NoiseOptions options)
    : Layer(configured<SpatialDropoutImpl>(2, rate, options)) {}

layers::ActivityRegularization::ActivityRegularization(ActivityRegularizationOptions options)
    : Layer(configured<ActivityRegularizationImpl>(options)) {}

layers::SpatialDropout3D::SpatialDropout3D(double rate, NoiseOptions options)
    : Layer(configured<SpatialDropoutImpl>(3, rate, options)) {}

layers::AlphaDropout::AlphaDropout(double rate, DropoutOptions options)
    : Layer(configured<AlphaDropoutImpl>(rate, options)) {}

}  // namespace switchyard
