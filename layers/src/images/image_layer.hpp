#pragma once

#include "base/families.hpp"
#include "base/spatial.hpp"

namespace switchyard::detail {

// The base of the layers that prepare images.
class ImageLayer : public BuiltinLayer {
 public:
  using BuiltinLayer::BuiltinLayer;

  void fields(Fields& f) override {
    f.fixed("data_format", "channels_last");
    f.ignored("bounding_box_format");
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), 2);
    return transformed(as_real(x));
  }

 protected:
  virtual Tensor transformed(const Tensor& x) const = 0;
};

}  // namespace switchyard::detail
