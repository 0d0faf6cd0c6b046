#pragma once

#include <fstream>
#include <string>

namespace benchmarks {

// This process's resident memory: "VmRSS" now, or "VmHWM" at its peak.
inline double status_mib(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == key + ":") status >> kib;
  }
  return kib / 1024;
}

}  // namespace benchmarks
