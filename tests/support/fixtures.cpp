#include "support/support.hpp"

namespace switchyard::tests {

std::filesystem::path fixture(const std::string& name) {
  return std::filesystem::path(SWITCHYARD_FIXTURES) / name;
}

}  // namespace switchyard::tests
