// A thread holds a pack of channels, and neighbouring threads hold neighbouring packs.
#pragma once

#include "cuda/support/pack.cuh"
#include "plans/roi_align.h"

namespace jaxops::cuda {

// A pack is as many channels as give 16 bytes of sums, or else a single one.
template <class Real>
constexpr int kChannelPack = 16 / sizeof(Real);

// A pack of any width in one access.
template <int count, class T>
__device__ __forceinline__ Pack<T, count> load_channels(const T* from) {
  Pack<T, count> pack;
  if constexpr (count > 1 && sizeof pack < 16) {
    const auto bits =
        __ldg(reinterpret_cast<const std::conditional_t<sizeof pack == 8, uint2, unsigned>*>(from));
    memcpy(&pack, &bits, sizeof pack);
  } else {
    pack = load_pack<count>(from);
  }
  return pack;
}

template <int count, class T, class Real>
__device__ __forceinline__ void store_channels(T* to, const Real (&sums)[count]) {
  Pack<T, count> pack;
#pragma unroll
  for (int c = 0; c < count; ++c) pack.lanes[c] = T(sums[c]);
  if constexpr (count > 1 && sizeof pack == 8) {
    uint2 bits;
    memcpy(&bits, &pack, sizeof bits);
    __stwb(reinterpret_cast<uint2*>(to), bits);
  } else {
    store_pack(to, pack);
  }
}

template <int count, class T, class Real>
__device__ __forceinline__ void add_channels(Real (&sums)[count], Real weight, const T* from) {
  const Pack<T, count> pack = load_channels<count>(from);
#pragma unroll
  for (int c = 0; c < count; ++c) sums[c] += weight * Real(pack.lanes[c]);
}

template <class T, class Pooled>
bool can_pack(const RoiPlan& plan) {
  constexpr int count = kChannelPack<Sum<Pooled>>;
  bool aligned = plan.channels % count == 0 && is_aligned(plan.pooled, count * sizeof(Pooled));
  for (int level = 0; level < plan.level_count; ++level) {
    aligned &= is_aligned(plan.levels[level].data, count * sizeof(T));
  }
  return aligned;
}

}  // namespace jaxops::cuda
