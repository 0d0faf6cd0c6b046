#pragma once
// Ops that slide a window over (rows, steps, channels), (rows, height, width, channels) or
// (rows, depth, height, width, channels). `padding` is "valid" or "same".

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard::ops {

/// One number for all spatial axes, as in `3`, or one for each, as in `{3, 5}`.
struct PerAxis {
  /// Not given.
  PerAxis() = default;
  template <std::integral T>
  PerAxis(T value) : list{static_cast<std::int64_t>(value)} {}
  PerAxis(std::initializer_list<std::int64_t> values) : list(values) {}

  std::vector<std::int64_t> list;
};

/// `kernel` is (*size, channels / groups, filters); a free channel axis is one group. On a
/// sequence, `padding` may also be "causal".
Tensor conv(const Tensor& x, const Tensor& kernel, const PerAxis& strides = 1,
            const std::string& padding = "valid", const PerAxis& dilation_rate = 1);
/// `kernel` is (*size, channels, multiplier).
Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const PerAxis& strides = 1,
                      const std::string& padding = "valid", const PerAxis& dilation_rate = 1);
/// `kernel` is (*size, filters, channels).
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const PerAxis& strides = 1,
                      const std::string& padding = "valid", const PerAxis& output_padding = {},
                      const PerAxis& dilation_rate = 1);

/// `strides` defaults to `pool_size`. Padding is never counted. The gradient of a maximum goes to
/// the first value that has it.
Tensor max_pool(const Tensor& x, const PerAxis& pool_size, const PerAxis& strides = {},
                const std::string& padding = "valid");
Tensor average_pool(const Tensor& x, const PerAxis& pool_size, const PerAxis& strides = {},
                    const std::string& padding = "valid");

}  // namespace switchyard::ops
