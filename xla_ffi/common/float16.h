// The two 16-bit floats as storage types: widen on load, round to nearest even on store.
#pragma once

#include <bit>

#include "common/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace jaxops {

// The host conversions have no branches, so that loops over them vectorise, and make no
// subnormal float, because XLA runs CPU kernels with those flushed to zero.
struct Half {
  uint16_t bits;

  Half() = default;

  JAXOPS_INLINE explicit Half(float value) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(value));
#else
    const uint32_t all = std::bit_cast<uint32_t>(value), magnitude = all & 0x7fffffff;
    // The last place of 0.5f is worth 2^-24, the step of a subnormal half.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    const uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t rounded = magnitude < (113u << 23) ? subnormal : lesser(normal, 0x7c00u);
    bits = uint16_t((magnitude > 0x7f800000 ? 0x7e00 : rounded) | (all >> 16 & 0x8000));
#endif
  }

  JAXOPS_INLINE operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const int32_t magnitude = bits & 0x7fff;
    const uint32_t rebias = magnitude >= 0x7c00 ? 224u << 23 : 112u << 23;
    const uint32_t subnormal = std::bit_cast<uint32_t>(float(magnitude) * 0x1p-24f);
    const uint32_t widened = magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias;
    return std::bit_cast<float>(widened | uint32_t(bits & 0x8000) << 16);
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  JAXOPS_INLINE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
    const uint32_t all = std::bit_cast<uint32_t>(value);
    bits = uint16_t((value != value ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16);
#endif
  }

  JAXOPS_INLINE operator float() const {
#ifdef __CUDA_ARCH__
    return __uint_as_float(uint32_t(bits) << 16);
#else
    return std::bit_cast<float>(uint32_t(bits) << 16);
#endif
  }
};

}  // namespace jaxops
