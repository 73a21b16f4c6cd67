// Sums across a warp or a block. Every thread of it must make the call.
#pragma once

#include "cuda/support/launch.cuh"

namespace jaxops::cuda {

constexpr int kWarp = 32, kBlockWarps = kBlockThreads / kWarp;
constexpr unsigned kWholeWarp = 0xffffffff;

// Each lane gets the sum of its own value and those before it.
template <class T>
__device__ __forceinline__ T running_sum(T value) {
#pragma unroll
  for (int gap = 1; gap < kWarp; gap *= 2) {
    const T before = __shfl_up_sync(kWholeWarp, value, gap);
    if (int(threadIdx.x % kWarp) >= gap) value += before;
  }
  return value;
}

// Each lane gets all lanes' values, combined.
template <class T, class Combine>
__device__ __forceinline__ T across_warp(T value, Combine combine) {
#pragma unroll
  for (int gap = kWarp / 2; gap > 0; gap /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, gap));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  return across_warp(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ __forceinline__ T warp_min(T value) {
  return across_warp(value, [](T a, T b) { return lesser(a, b); });
}

template <class T>
__device__ __forceinline__ T warp_max(T value) {
  return across_warp(value, [](T a, T b) { return greater(a, b); });
}

// Returns `total` plus the values of the block's threads before this one, and adds all to `total`.
template <class T>
__device__ __forceinline__ T sum_before(T value, T& total) {
  __shared__ T warp_sums[kBlockWarps];
  T before = running_sum(value);
  if (threadIdx.x % kWarp == kWarp - 1) warp_sums[threadIdx.x / kWarp] = before;
  __syncthreads();
  before += total - value;
#pragma unroll
  for (int warp = 0; warp < kBlockWarps; ++warp) {
    const T sum = warp_sums[warp];
    if (warp < int(threadIdx.x / kWarp)) before += sum;
    total += sum;
  }
  __syncthreads();
  return before;
}

// For kernels in which a warp, and not a thread, takes each item.
__device__ __forceinline__ int64_t first_warp_item() { return first_item<int64_t>() / kWarp; }
__device__ __forceinline__ int64_t warp_item_stride() { return item_stride<int64_t>() / kWarp; }

}  // namespace jaxops::cuda
