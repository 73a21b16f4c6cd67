// Launching kernels, and the choice of index width.
#pragma once

#include "common/portable.h"
#include "cuda/support/check.h"
#include "cuda/support/limits.h"

// Before sm_70 there is no such promise, and a kernel may copy its parameters to local memory.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

namespace jaxops::cuda {

constexpr int kBlockThreads = 256;

// Blocks that must fit on one multiprocessor, for kernels that move data. This bounds their
// registers; left to choose, ptxas spills a few to gain a step of occupancy.
template <class Index>
constexpr int kResidentBlocks = sizeof(Index) == 4 ? 4 : 2;

template <class Params>
void launch_blocks(void (*kernel)(Params), int64_t blocks, int threads, cudaStream_t stream,
                   Params params) {
  static_assert(sizeof(Params) <= 4096, "CUDA's limit on kernel parameters");
  if (blocks == 0) return;
  void* arguments[] = {&params};
  check(cudaLaunchKernel(kernel, dim3(unsigned(lesser(blocks, kMaxBlocks))), dim3(threads),
                         arguments, 0, stream));
}

// Launches a kernel that visits `items` items, from `first_item` in steps of `item_stride`.
template <class Params>
void launch_items(void (*kernel)(Params), int64_t items, cudaStream_t stream,
                  const Params& params) {
  launch_blocks(kernel, ceil_div(items, kBlockThreads), kBlockThreads, stream, params);
}

template <class Index>
__device__ __forceinline__ Index first_item() {
  return Index(blockIdx.x) * kBlockThreads + Index(threadIdx.x);
}

template <class Index>
__device__ __forceinline__ Index item_stride() {
  return Index(gridDim.x) * kBlockThreads;
}

// Keeps an index in a register. To save that register, nvcc would otherwise work the index out
// again in each pass of the loop that uses it.
template <class Index>
__device__ __forceinline__ Index held(Index index) {
  if constexpr (sizeof(Index) == 4) asm volatile("" : "+r"(index));
  return index;
}

// Whether int32_t serves for indices up to `largest`. Its arithmetic takes a third of the
// instructions.
inline bool is_narrow(int64_t largest) {
  return largest <= kNarrowIndexLimit - kMaxBlocks * kBlockThreads;
}

// Calls `visit` with int32_t if that serves, and otherwise with int64_t.
template <class Visit>
void visit_index(int64_t largest, Visit&& visit) {
  is_narrow(largest) ? visit(int32_t{}) : visit(int64_t{});
}

inline void zero_async(void* data, int64_t bytes, cudaStream_t stream) {
  if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, stream));
}

}  // namespace jaxops::cuda
