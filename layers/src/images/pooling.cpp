#include <switchyard/layers/pooling.hpp>

#include "base/families.hpp"
#include "base/spatial.hpp"
#include "ops/promotion.hpp"

namespace switchyard {
namespace detail {
namespace {

enum class Keeps : std::uint8_t { maximum, average };

std::string pooling_name(Keeps keeps, int rank) {
  return fmt::format("{}Pooling{}D", keeps == Keeps::maximum ? "Max" : "Average", rank);
}

class PoolingImpl : public BuiltinLayer {
 public:
  PoolingImpl(Keeps keeps, int rank, layers::PerAxis size = 2, layers::PoolingOptions options = {})
      : BuiltinLayer(options),
        keeps_(keeps),
        rank_(rank),
        size_(std::move(size)),
        options_(std::move(options)) {}

  std::string class_name() const override { return pooling_name(keeps_, rank_); }

  void fields(Fields& f) override {
    f("pool_size", size_);
    f("strides", options_.strides);
    f("padding", options_.padding);
    f.fixed("data_format", "channels_last");
  }

  void configure() override {
    spell_out("pool_size", size_, rank_);
    if (options_.strides.list.empty()) options_.strides = size_;
    spell_out("strides", options_.strides, rank_);
    padding_ = checked_padding(options_.padding);
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    const auto pooling = keeps_ == Keeps::maximum ? ops::max_pool : ops::average_pool;
    return pooling(x, size_, options_.strides, padding_);
  }

 private:
  Keeps keeps_;
  int rank_;
  layers::PerAxis size_;
  layers::PoolingOptions options_;
  std::string padding_;
};

class GlobalPoolingImpl : public BuiltinLayer {
 public:
  GlobalPoolingImpl(Keeps keeps, int rank, const layers::GlobalPoolingOptions& options = {})
      : BuiltinLayer(options), keeps_(keeps), rank_(rank), keepdims_(options.keepdims) {}

  std::string class_name() const override { return "Global" + pooling_name(keeps_, rank_); }

  void fields(Fields& f) override {
    f("keepdims", keepdims_);
    f.fixed("data_format", "channels_last");
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    std::vector<int> axes(rank_);
    std::iota(axes.begin(), axes.end(), 1);
    if (keeps_ == Keeps::maximum) return ops::max(x, axes, keepdims_);
    if (rank_ != 1 || !mask_of(x).defined()) return ops::mean(x, axes, keepdims_);
    const Tensor valid = ops::expand_dims(mask_of(x), 2);
    const Tensor total = ops::sum(ops::where(valid, as_real(x), 0), axes, keepdims_);
    return total / ops::sum(ops::cast(valid, total.dtype()), axes, keepdims_);
  }

 private:
  Keeps keeps_;
  int rank_;
  bool keepdims_;
};

}  // namespace

LayerList pooling_layers() {
  return {blank<PoolingImpl, Keeps::maximum, 1>,       blank<PoolingImpl, Keeps::maximum, 2>,
          blank<PoolingImpl, Keeps::average, 1>,       blank<PoolingImpl, Keeps::average, 2>,
          blank<GlobalPoolingImpl, Keeps::maximum, 1>, blank<GlobalPoolingImpl, Keeps::maximum, 2>,
          blank<GlobalPoolingImpl, Keeps::average, 1>, blank<GlobalPoolingImpl, Keeps::average, 2>,
          blank<PoolingImpl, Keeps::maximum, 3>,       blank<PoolingImpl, Keeps::average, 3>,
          blank<GlobalPoolingImpl, Keeps::maximum, 3>, blank<GlobalPoolingImpl, Keeps::average, 3>};
}

}  // namespace detail

using namespace detail;

layers::MaxPooling1D::MaxPooling1D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::maximum, 1, std::move(pool_size), std::move(options))) {}

layers::MaxPooling2D::MaxPooling2D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::maximum, 2, std::move(pool_size), std::move(options))) {}

layers::AveragePooling1D::AveragePooling1D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::average, 1, std::move(pool_size), std::move(options))) {}

layers::AveragePooling2D::AveragePooling2D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::average, 2, std::move(pool_size), std::move(options))) {}

layers::GlobalMaxPooling1D::GlobalMaxPooling1D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::maximum, 1, options)) {}

layers::GlobalMaxPooling2D::GlobalMaxPooling2D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::maximum, 2, options)) {}

layers::GlobalAveragePooling1D::GlobalAveragePooling1D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::average, 1, options)) {}

layers::GlobalAveragePooling2D::GlobalAveragePooling2D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::average, 2, options)) {}

layers::MaxPooling3D::MaxPooling3D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::maximum, 3, std::move(pool_size), std::move(options))) {}

layers::GlobalMaxPooling3D::GlobalMaxPooling3D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::maximum, 3, options)) {}

layers::AveragePooling3D::AveragePooling3D(PerAxis pool_size, PoolingOptions options)
    : Layer(configured<PoolingImpl>(Keeps::average, 3, std::move(pool_size), std::move(options))) {}

layers::GlobalAveragePooling3D::GlobalAveragePooling3D(GlobalPoolingOptions options)
    : Layer(configured<GlobalPoolingImpl>(Keeps::average, 3, options)) {}

}  // namespace switchyard
