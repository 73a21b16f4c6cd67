// Whether a vector has a bit set.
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

}  // namespace jaxops::cpu::JAXOPS_ISA
