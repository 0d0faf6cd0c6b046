#pragma once

#include <switchyard/layers/images.hpp>

namespace switchyard::detail {

void check_warp_options(const layers::WarpOptions& options);

// For each pixel of `images`, what they hold at another place: `down` and `across`, in pixels, each
// of which broadcasts to (rows, height, width).
Tensor sample_images(const Tensor& images, const Tensor& down, const Tensor& across,
                     const layers::WarpOptions& options);

}  // namespace switchyard::detail
