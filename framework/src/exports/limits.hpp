#pragma once

#include "core/dims.hpp"

namespace switchyard::detail {

// Those of LoadLimits that bear on an export.
struct ExportLimits {
  Index max_file_bytes = Index{4} << 30;
  Index max_config_bytes = Index{64} << 20;
  Index max_nesting = 256;
  Index max_ops = 1'000'000;

  bool operator==(const ExportLimits&) const = default;
};

}  // namespace switchyard::detail
