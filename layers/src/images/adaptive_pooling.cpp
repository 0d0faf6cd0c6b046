#include <switchyard/layers/pooling.hpp>

#include "base/families.hpp"
#include "base/spatial.hpp"
#include "ops/composed/entries.hpp"

namespace switchyard {
namespace detail {
namespace {

class AdaptivePoolingImpl : public BuiltinLayer {
 public:
  AdaptivePoolingImpl(bool averages, int rank, layers::PerAxis size = 1,
                      const LayerOptions& options = {})
      : BuiltinLayer(options), averages_(averages), rank_(rank), size_(std::move(size)) {}

  std::string class_name() const override {
    return fmt::format("Adaptive{}Pooling{}D", averages_ ? "Average" : "Max", rank_);
  }

  void fields(Fields& f) override {
    f.required("output_size", size_);
    f.fixed("data_format", "channels_last");
  }

  void configure() override { spell_out("output_size", size_, rank_); }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    Tensor y = as_real(x);
    for (int axis = 1; axis <= rank_; ++axis) y = pooled(y, axis, size_.list[axis - 1]);
    return y;
  }

 private:
  // Pools differ in size by one at most. The shorter ones repeat their last entry.
  Tensor pooled(const Tensor& x, int axis, Index count) const {
    const Tensor length = ops::cast(dim(x, axis), int64);
    const auto divided_up = [&](const Tensor& n) {
      return ops::floor_divide(n + count - 1, count);
    };
    const Tensor number = ops::expand_dims(ops::arange(count), 1);
    const Tensor begin = ops::floor_divide(number * length, count);
    const Tensor end = divided_up((number + 1) * length);
    const Tensor places = begin + ops::arange(ops::cast(divided_up(length) + 1, int32));
    const Tensor entries = ops::take(x, ops::minimum(places, end - 1), axis);
    if (!averages_) return ops::max(entries, axis + 1);
    const Tensor shares = ops::cast(places < end, x.dtype()) / ops::cast(end - begin, x.dtype());
    return ops::sum(entries * ending_at_axis(shares, axis, x.rank()), axis + 1);
  }

  bool averages_;
  int rank_;
  layers::PerAxis size_;
};

}  // namespace

LayerList adaptive_pooling_layers() {
  return {blank<AdaptivePoolingImpl, false, 1>, blank<AdaptivePoolingImpl, true, 1>,
          blank<AdaptivePoolingImpl, false, 2>, blank<AdaptivePoolingImpl, true, 2>,
          blank<AdaptivePoolingImpl, false, 3>, blank<AdaptivePoolingImpl, true, 3>};
}

}  // namespace detail

using namespace detail;

layers::AdaptiveMaxPooling1D::AdaptiveMaxPooling1D(PerAxis output_size, LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(false, 1, std::move(output_size), std::move(options))) {
}

layers::AdaptiveMaxPooling2D::AdaptiveMaxPooling2D(PerAxis output_size, LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(false, 2, std::move(output_size), std::move(options))) {
}

layers::AdaptiveMaxPooling3D::AdaptiveMaxPooling3D(PerAxis output_size, LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(false, 3, std::move(output_size), std::move(options))) {
}

layers::AdaptiveAveragePooling1D::AdaptiveAveragePooling1D(PerAxis output_size,
                                                           LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(true, 1, std::move(output_size), std::move(options))) {}

layers::AdaptiveAveragePooling2D::AdaptiveAveragePooling2D(PerAxis output_size,
                                                           LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(true, 2, std::move(output_size), std::move(options))) {}

layers::AdaptiveAveragePooling3D::AdaptiveAveragePooling3D(PerAxis output_size,
                                                           LayerOptions options)
    : Layer(configured<AdaptivePoolingImpl>(true, 3, std::move(output_size), std::move(options))) {}

}  // namespace switchyard
