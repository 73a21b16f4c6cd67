// Tests of a vector's lanes whose answer is a scalar.
#pragma once

#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class V>
JAXOPS_INLINE bool any(V bits) {
#if JAXOPS_VECTOR_BYTES >= 32
  __m256i folded = load<__m256i>(&bits);
  if constexpr (sizeof bits == 64) folded |= load<__m256i>(reinterpret_cast<char*>(&bits) + 32);
  return !_mm256_testz_si256(folded, folded);
#else
  const auto words = Vec<uint64_t>(bits);
  return words[0] | words[1];
#endif
}

// Bit i is set if lane i of `a` exceeds that of `b`.
template <class Real>
JAXOPS_INLINE uint32_t bits_of_greater(Vec<Real> a, Vec<Real> b) {
#if JAXOPS_VECTOR_BYTES == 64
  if constexpr (sizeof(Real) == 4) return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#elif JAXOPS_VECTOR_BYTES == 32
  if constexpr (sizeof(Real) == 4) return _mm256_movemask_ps(__m256(a > b));
#elif defined(__x86_64__)
  if constexpr (sizeof(Real) == 4) return _mm_movemask_ps(__m128(a > b));
#endif
  const Mask<Real> exceeds = a > b;
  uint32_t bits = 0;
  for (int i = 0; i < kLanes<Real>; ++i) bits |= exceeds[i] & 1 << i;
  return bits;
}

}  // namespace jaxops::cpu::JAXOPS_ISA
