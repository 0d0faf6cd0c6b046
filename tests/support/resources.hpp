#pragma once
// For child processes.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace switchyard::tests {

inline void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  setrlimit(resource, &limit);
}

// Leaves this process `bytes` more address space, and ends it after `seconds` of CPU time.
inline void cap_resources(rlim_t bytes, rlim_t seconds) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They map memory as they go.
  set_limit(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + bytes);
#endif
  static_cast<void>(bytes);
  set_limit(RLIMIT_CPU, seconds);
}

}  // namespace switchyard::tests
