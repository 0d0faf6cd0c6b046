#pragma once

#include <switchyard/ops/image.hpp>

namespace switchyard::detail {

// Throws on options that ops::image::resize would refuse.
void check_resize_options(const ops::image::ResizeOptions& options);

}  // namespace switchyard::detail
