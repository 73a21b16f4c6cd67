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

// Bit i is set if lane i of `a` equals that of `b`, for integers of any width.
template <class T>
JAXOPS_INLINE uint64_t bits_of_equal(Vec<T> a, Vec<T> b) {
#if JAXOPS_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 1) return _mm512_cmpeq_epi8_mask(__m512i(a), __m512i(b));
  if constexpr (sizeof(T) == 2) return _mm512_cmpeq_epi16_mask(__m512i(a), __m512i(b));
  if constexpr (sizeof(T) == 4) return _mm512_cmpeq_epi32_mask(__m512i(a), __m512i(b));
  return _mm512_cmpeq_epi64_mask(__m512i(a), __m512i(b));
#elif JAXOPS_VECTOR_BYTES == 32
  const auto equal = __m256i(a == b);
  if constexpr (sizeof(T) == 1) return uint32_t(_mm256_movemask_epi8(equal));
  if constexpr (sizeof(T) == 2) {
    return _mm_movemask_epi8(
        _mm_packs_epi16(_mm256_castsi256_si128(equal), _mm256_extracti128_si256(equal, 1)));
  }
  return sizeof(T) == 4 ? _mm256_movemask_ps(__m256(equal)) : _mm256_movemask_pd(__m256d(equal));
#else
  // A product gathers the low bit of each lane of a word at its top.
  constexpr int lanes = 8 / sizeof(T), width = 8 * sizeof(T);
  uint64_t gather = 0, bits = 0;
  for (int i = 0; i < lanes; ++i) gather |= uint64_t{1} << (64 - lanes + i - i * width);
  const auto words = Vec<uint64_t>((a == b) & 1);
  for (int w = 0; w < 2; ++w) bits |= words[w] * gather >> (64 - lanes) << (w * lanes);
  return bits;
#endif
}

// Bit i is set if `a[i]` differs from `b[i]`, for 64 integers.
template <class T>
JAXOPS_INLINE uint64_t differing_bits(const T* a, const T* b) {
  uint64_t equal = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 64; i += kLanes<T>) {
    equal |= bits_of_equal<T>(load<Vec<T>>(a + i), load<Vec<T>>(b + i)) << i;
  }
  return ~equal;
}

template <class T>
JAXOPS_INLINE uint64_t nonzero_bits(const T* values) {
  constexpr static T kZeros[64] = {};
  return differing_bits(values, kZeros);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
