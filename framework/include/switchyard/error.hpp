#pragma once

#include <stdexcept>

namespace switchyard {

/// Every failure. The message names the layer, input or file, what was needed and what came.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace switchyard
