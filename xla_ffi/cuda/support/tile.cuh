// What the kernels that tile an image share: a block finds the instances that reach its tile.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "common/window.h"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {

constexpr int kTileThreads = 128, kTileWarps = kTileThreads / kWarp;

// Lives in shared memory, and holds the hits among kTileThreads consecutive instances.
struct HitList {
  Window windows[kTileThreads];
  int threads[kTileThreads];  // the thread that offered each window, ascending
  int warp_hits[kTileWarps];

  // Every thread offers one window. Returns how many are not empty. Whatever the block wrote to
  // memory before the call is visible to all its threads after it.
  __device__ __forceinline__ int collect(Window window) {
    const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
    const unsigned ballot = __ballot_sync(kWholeWarp, !window.empty());
    if (lane == 0) warp_hits[warp] = __popc(ballot);
    __syncthreads();
    int place = __popc(ballot & ((1u << lane) - 1)), total = 0;
#pragma unroll
    for (int other = 0; other < kTileWarps; ++other) {
      place += other < warp ? warp_hits[other] : 0;
      total += warp_hits[other];
    }
    if (!window.empty()) windows[place] = window, threads[place] = threadIdx.x;
    __syncthreads();
    return total;
  }
};

// 1 / (1 + e) for e in [0, 1], where the fast reciprocal is good to an ulp or so and the exact
// one would bring a subroutine call with it.
__device__ __forceinline__ float reciprocal_1p(float e) { return __fdividef(1.0f, 1.0f + e); }
__device__ __forceinline__ double reciprocal_1p(double e) { return 1.0 / (1.0 + e); }

template <class Real>
__device__ __forceinline__ Real sigmoid(Real z) {
  const Real e = std::exp(-std::fabs(z));
  return (z < 0 ? e : Real(1)) * reciprocal_1p(e);
}

}  // namespace jaxops::cuda
