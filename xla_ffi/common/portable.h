// What code shared by the CPU and CUDA back ends needs from either compiler.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define JAXOPS_INLINE __host__ __device__ __forceinline__
#else
#define JAXOPS_INLINE inline __attribute__((always_inline))
#endif

// On a GPU, an array stays in registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define JAXOPS_UNROLL _Pragma("unroll")
#else
#define JAXOPS_UNROLL
#endif

namespace jaxops {

// std::min and its kin are host-only under nvcc.
template <class T>
JAXOPS_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
JAXOPS_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

// `high` wins where the bounds cross, as in numpy.clip.
template <class T>
JAXOPS_INLINE constexpr T clip(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

template <class... Reals>
JAXOPS_INLINE bool all_finite(Reals... values) {
  return (std::isfinite(values) && ...);
}

JAXOPS_INLINE int count_ones(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

JAXOPS_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace jaxops
