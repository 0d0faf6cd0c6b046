// Hints that keep the compiler from undoing the use of registers that a tile is written for.
#if defined(SWITCHYARD_REGISTERS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_REGISTERS_INL
#undef SWITCHYARD_REGISTERS_INL
#else
#define SWITCHYARD_REGISTERS_INL
#endif

#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// The same integer or pointer. All that follows from it is worked out where it is used, rather than
// before the loop and then kept on the stack.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Loaded once, and not again by each instruction that uses it.
HWY_INLINE Floats in_register(Floats value) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  asm("" : "+v"(value.raw));
#endif
  return value;
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
