// Stands before the compiler's own header in a build of the AVX-512 kernels for a processor that
// has only AVX2. The compiler lowers 64-byte vector arithmetic itself, and SIMDe supplies the
// intrinsics.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks these conversions. Each is the 256-bit instruction, on both halves.
#define JAXOPS_HALVES(convert, low, high) \
  _mm512_inserti64x4(_mm512_castsi256_si512(__m256i(convert(low))), __m256i(convert(high)), 1)
#define JAXOPS_WIDEN(convert, x) \
  JAXOPS_HALVES(convert, _mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1))

#ifndef _mm512_cvtph_ps
#define _mm512_cvtph_ps(x) __m512(JAXOPS_WIDEN(_mm256_cvtph_ps, x))
#endif
#ifndef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(x) JAXOPS_WIDEN(_mm256_cvtepu16_epi32, x)
#endif
#ifndef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(x) JAXOPS_HALVES(_mm256_cvtepu8_epi32, x, _mm_srli_si128(x, 8))
#endif
#ifndef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps(x)                                               \
  __m512(JAXOPS_HALVES(_mm256_cvtepi32_ps, _mm512_extracti64x4_epi64(x, 0), \
                       _mm512_extracti64x4_epi64(x, 1)))
#endif
#undef _mm512_cvtps_ph  // a macro of the compiler's, in builds without optimisation
#define _mm512_cvtps_ph(x, rounding)                                                            \
  _mm256_set_m128i(_mm256_cvtps_ph(__m256(_mm512_extracti64x4_epi64(__m512i(x), 1)), rounding), \
                   _mm256_cvtps_ph(__m256(_mm512_extracti64x4_epi64(__m512i(x), 0)), rounding))
