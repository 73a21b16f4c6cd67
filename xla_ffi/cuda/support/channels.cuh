// A thread holds a pack of channels, and neighbouring threads hold neighbouring packs.
#pragma once

#include "cuda/support/pack.cuh"

namespace jaxops::cuda {

// A pack is as many channels as give 16 bytes of sums, or else a single one. A kernel may also
// take the three of a colour image together, one access each, to find their samples only once.
template <class Real>
constexpr int kChannelPack = 16 / sizeof(Real);

template <int bytes>
using Word =
    std::conditional_t<bytes == 16, uint4, std::conditional_t<bytes == 8, uint2, unsigned>>;

template <int count, class T, class Real>
__device__ __forceinline__ void store_channels(T* to, const Real (&sums)[count]) {
  if constexpr (count % 2) {
#pragma unroll
    for (int c = 0; c < count; ++c) to[c] = T(sums[c]);
  } else {
    Pack<T, count> pack;
#pragma unroll
    for (int c = 0; c < count; ++c) pack.lanes[c] = T(sums[c]);
    Word<sizeof pack> bits;
    memcpy(&bits, &pack, sizeof bits);
    __stwb(reinterpret_cast<Word<sizeof pack>*>(to), bits);
  }
}

template <int count, class T, class Real>
__device__ __forceinline__ void load_channels(Real (&values)[count], const T* from) {
  if constexpr (count % 2) {
#pragma unroll
    for (int c = 0; c < count; ++c) values[c] = Real(from[c]);
  } else {
    Pack<T, count> pack;
    const auto bits = __ldg(reinterpret_cast<const Word<sizeof pack>*>(from));
    memcpy(&pack, &bits, sizeof pack);
#pragma unroll
    for (int c = 0; c < count; ++c) values[c] = Real(pack.lanes[c]);
  }
}

template <int count, class T, class Real>
__device__ __forceinline__ void add_channels(Real (&sums)[count], Real weight, const T* from) {
  Real values[count];
  load_channels(values, from);
#pragma unroll
  for (int c = 0; c < count; ++c) sums[c] += weight * values[c];
}

}  // namespace jaxops::cuda
