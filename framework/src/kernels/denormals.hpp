#pragma once

#include <cstdint>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace switchyard::detail {

// Treats denormals as zero on this thread while it exists, then restores the caller's setting.
// An idle optimizer moment decays into that range and stays, where arithmetic is slow.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) {
    if ((saved_ & flags) != flags) write(saved_ | flags);
  }
  ~FlushDenormals() {
    if ((saved_ & flags) != flags) write(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__SSE__)
  static constexpr std::uint64_t flags = 0x8040;  // FTZ and DAZ.
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t state) { _mm_setcsr(static_cast<unsigned>(state)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t flags = 1U << 24;  // FZ.
  static std::uint64_t read() {
    std::uint64_t state = 0;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void write(std::uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state)); }
#else
  static constexpr std::uint64_t flags = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t /*state*/) {}
#endif

  std::uint64_t saved_;
};

}  // namespace switchyard::detail
