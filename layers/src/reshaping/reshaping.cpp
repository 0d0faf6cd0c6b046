#include <switchyard/layers/reshaping.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

class IdentityImpl : public BuiltinLayer {
 public:
  using BuiltinLayer::BuiltinLayer;

  std::string class_name() const override { return "Identity"; }
  Tensors call(const Tensors& inputs) override { return inputs; }
};

class ReshapeImpl : public BuiltinLayer {
 public:
  explicit ReshapeImpl(std::vector<Index> target = {}, const LayerOptions& options = {})
      : BuiltinLayer(options), target_(std::move(target)) {}

  std::string class_name() const override { return "Reshape"; }
  void fields(Fields& f) override { f.required("target_shape", target_); }

  void configure() override {
    require(std::ranges::count(target_, -1) <= 1, "only one size can be -1");
    Dims fixed;
    for (const Index size : target_) {
      require(size >= -1, "a size cannot be {}", size);
      if (size >= 0) fixed.push_back(size);
    }
    fixed_values_ = fixed.size();
  }

  Tensor forward(const Tensor& x) override {
    require(x.rank() >= 1, "needs a batch axis, got shape {}", dims_of(x));
    const auto values = parts_of(extent_from(x, 1));
    ops::Extents row(target_.begin(), target_.end());
    const auto free = row.begin() + (std::ranges::find(target_, -1) - target_.begin());
    const bool is_known = !values.tensor.defined();
    const bool fits = free == row.end() ? !is_known || values.fixed == fixed_values_
                                        : fixed_values_ > 0 && values.fixed % fixed_values_ == 0;
    require(fits, "the rows of shape {} do not fit the target shape {}", dims_of(x),
            Codec<std::vector<Index>>::write(target_));
    // Worked out from one row, since a batch of no rows would not tell.
    if (free != row.end()) {
      *free = is_known ? ops::Extent(values.fixed / fixed_values_)
                       : ops::Extent(ops::floor_divide(values.tensor, fixed_values_));
    }
    return reshape_rows(x, std::move(row));
  }

 private:
  std::vector<Index> target_;
  Index fixed_values_ = 1;
};

class PermuteImpl : public BuiltinLayer {
 public:
  explicit PermuteImpl(std::vector<int> dims = {}, const LayerOptions& options = {})
      : BuiltinLayer(options), dims_(std::move(dims)) {}

  std::string class_name() const override { return "Permute"; }
  void fields(Fields& f) override { f.required("dims", dims_); }

  void configure() override {
    std::vector<int> in_order(dims_.size());
    std::iota(in_order.begin(), in_order.end(), 1);
    require(std::ranges::is_permutation(dims_, in_order),
            "dims must list each axis from 1 to {} once, got {}", dims_.size(),
            Codec<std::vector<int>>::write(dims_));
  }

  Tensor forward(const Tensor& x) override {
    require(x.rank() == std::ssize(dims_) + 1, "needs an input of {} axes, got shape {}",
            dims_.size() + 1, dims_of(x));
    std::vector<int> axes{0};
    for (const int axis : dims_) axes.push_back(axis);
    return ops::transpose(x, axes);
  }

 private:
  std::vector<int> dims_;
};

class RepeatVectorImpl : public BuiltinLayer {
 public:
  explicit RepeatVectorImpl(Index copies = 0, const LayerOptions& options = {})
      : BuiltinLayer(options), copies_(copies) {}

  std::string class_name() const override { return "RepeatVector"; }
  void fields(Fields& f) override { f.required("n", copies_); }
  void configure() override { require(copies_ > 0, "n must be positive, got {}", copies_); }

  Tensor forward(const Tensor& x) override {
    need_rank(dims_of(x), 2, "(rows, features)");
    return ops::broadcast_to(ops::expand_dims(x, 1), {dim(x, 0), copies_, extent_of(x, 1)});
  }

 private:
  Index copies_;
};

}  // namespace

LayerList reshaping_layers() {
  return {blank<IdentityImpl>, blank<ReshapeImpl>, blank<PermuteImpl>, blank<RepeatVectorImpl>};
}

}  // namespace detail

using namespace detail;

layers::Identity::Identity(LayerOptions options) : Layer(configured<IdentityImpl>(options)) {}

layers::Reshape::Reshape(std::vector<std::int64_t> target_shape, LayerOptions options)
    : Layer(configured<ReshapeImpl>(std::move(target_shape), options)) {}

layers::Permute::Permute(std::vector<int> dims, LayerOptions options)
    : Layer(configured<PermuteImpl>(std::move(dims), options)) {}

layers::RepeatVector::RepeatVector(std::int64_t n, LayerOptions options)
    : Layer(configured<RepeatVectorImpl>(n, options)) {}

}  // namespace switchyard
