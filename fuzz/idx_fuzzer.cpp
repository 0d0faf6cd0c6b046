// Any bytes give an array or an Error.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <switchyard/datasets.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int file = memfd_create("idx", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  try {
    (void)switchyard::read_idx("/proc/self/fd/" + std::to_string(file)).astype(switchyard::float64);
  } catch (const switchyard::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
