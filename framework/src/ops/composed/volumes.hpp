#pragma once
// The window ops on (rows, depth, height, width, channels), made from those on images.

#include <switchyard/ops/windows.hpp>

namespace switchyard::detail {

Tensor conv_volume(const Tensor& x, const Tensor& kernel, const ops::PerAxis& strides,
                   const std::string& padding, const ops::PerAxis& dilation_rate);
Tensor conv_transpose_volume(const Tensor& x, const Tensor& kernel, const ops::PerAxis& strides,
                             const std::string& padding, const ops::PerAxis& output_padding,
                             const ops::PerAxis& dilation_rate);
Tensor pool_volume(decltype(&ops::max_pool) pool, const Tensor& x, const ops::PerAxis& size,
                   const ops::PerAxis& strides, const std::string& padding);

}  // namespace switchyard::detail
