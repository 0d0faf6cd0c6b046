#include <switchyard/layers/dropout.hpp>
#include <switchyard/ops.hpp>

#include "base/registry.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"

namespace switchyard {
namespace detail {
namespace {

class DropoutImpl : public BuiltinLayer {
 public:
  explicit DropoutImpl(double rate = 0, layers::DropoutOptions options = {})
      : BuiltinLayer(options), rate_(rate), options_(std::move(options)) {}

  std::string class_name() const override { return "Dropout"; }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f.required("rate", rate_);
    f("seed", options_.seed);
    f("noise_shape", options_.noise_shape);
  }

  void configure() override {
    require(rate_ >= 0 && rate_ < 1, "the rate must be in [0, 1), got {}", rate_);
  }

  Tensor forward(const Tensor& input) override {
    Tensor x = as_real(input);
    if (rate_ == 0) return x;
    return ops::cond(
        ops::training(), [&] { return dropped(x); }, [&] { return x; });
  }

 private:
  Tensor dropped(const Tensor& x) const {
    if (!options_.noise_shape) return ops::dropout(x, rate_, options_.seed);
    const Shape& noise = *options_.noise_shape;
    ops::Extents shape;
    for (int axis = -noise.rank(); axis < 0; ++axis)
      shape.push_back(noise[axis].known() ? ops::Extent(noise[axis]) : dim(x, axis));
    return x * ops::dropout(ops::ones(shape, x.dtype()), rate_, options_.seed);
  }

  double rate_;
  layers::DropoutOptions options_;
};

}  // namespace

LayerList dropout_layers() { return {blank<DropoutImpl>}; }

}  // namespace detail

layers::Dropout::Dropout(double rate, DropoutOptions options)
    : Layer(detail::configured<detail::DropoutImpl>(rate, std::move(options))) {}

}  // namespace switchyard
