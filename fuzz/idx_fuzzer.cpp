// Any bytes give arrays or an Error: as an IDX file, as a .npy file and as a .npz file.
#include <switchyard/datasets.hpp>

#include "attempt.hpp"
#include "memory_file.hpp"

namespace sy = switchyard;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string path = memory_file(data, size);
  const sy::DataLimits limits{.max_unpacked_bytes = 1 << 24};
  attempt([&] { (void)sy::read_idx(path, limits).astype(sy::float64); });
  attempt([&] { (void)sy::read_npy(path, limits).copy(); });
  attempt([&] {
    for (const std::string& name : sy::list_npz(path, limits))
      attempt([&] { (void)sy::read_npz(path, name, limits).copy(); });
  });
  return 0;
}
