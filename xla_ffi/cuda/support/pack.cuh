// Several elements moved by one access of up to 16 bytes.
#pragma once

#include <cuda_runtime.h>

#include <cstring>

#include "common/dtype.h"

namespace jaxops::cuda {

template <class T, int count>
struct alignas(count == 1 ? alignof(T) : count * sizeof(T)) Pack {
  T lanes[count];
};

template <class T>
constexpr int kFullPack = 16 / sizeof(T);

JAXOPS_INLINE bool is_aligned(const void* address, int bytes = 16) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// A pack of 16 bytes goes through uint4, or the compiler may split it by its members.
template <int count, class T>
__device__ __forceinline__ Pack<T, count> load_pack(const T* from, bool aligned = count > 1) {
  Pack<T, count> pack;
  if (count * sizeof(T) == 16 && aligned) {
    const uint4 bits = __ldg(reinterpret_cast<const uint4*>(from));
    memcpy(&pack, &bits, lesser(sizeof pack, sizeof bits));
  } else {
#pragma unroll
    for (int i = 0; i < count; ++i) pack.lanes[i] = from[i];
  }
  return pack;
}

template <int count, class T>
__device__ __forceinline__ void store_pack(T* to, const Pack<T, count>& pack,
                                           bool aligned = count > 1) {
  if (count * sizeof(T) == 16 && aligned) {
    uint4 bits;
    memcpy(&bits, &pack, lesser(sizeof pack, sizeof bits));
    __stwb(reinterpret_cast<uint4*>(to), bits);
  } else {
#pragma unroll
    for (int i = 0; i < count; ++i) to[i] = pack.lanes[i];
  }
}

// Stores the first `available` lanes, or all of them: the last pack of an array may be short.
template <int count, class T, class Index>
__device__ __forceinline__ void store_up_to(T* to, const Pack<T, count>& pack, Index available) {
  if (available >= count) return store_pack(to, pack, is_aligned(to));
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (i < available) to[i] = pack.lanes[i];
  }
}

// Sixteen bytes from any element boundary of the array [begin, end). Narrow elements come from
// the five aligned words around them, where those lie inside the array.
template <class T>
__device__ __forceinline__ Pack<T, kFullPack<T>> load_run(const T* from, const T* begin,
                                                          const T* end) {
  constexpr int kWord = 4 / lesser<int>(sizeof(T), 4);
  if (sizeof(T) >= 4 || is_aligned(from) || from - begin < kWord || end - from < 5 * kWord) {
    return load_pack<kFullPack<T>>(from, is_aligned(from));
  }
  const unsigned skipped = reinterpret_cast<uintptr_t>(from) % 4;
  const auto* words = reinterpret_cast<const unsigned*>(from - skipped / sizeof(T));
  unsigned loaded[5], shifted[4];
#pragma unroll
  for (int i = 0; i < 5; ++i) loaded[i] = __ldg(words + i);
#pragma unroll
  for (int i = 0; i < 4; ++i) shifted[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * skipped);
  Pack<T, kFullPack<T>> pack;
  memcpy(&pack, shifted, sizeof pack);
  return pack;
}

}  // namespace jaxops::cuda
