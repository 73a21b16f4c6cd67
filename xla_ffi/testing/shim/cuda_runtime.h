// Enough of CUDA to run the real kernel and launch source on the host. Every thread of every block
// runs, as a fiber that yields at barriers. Launch limits and vector alignment are enforced.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
// Blocks run one after another on the launching thread, so each sees what the last one left.
#define __shared__ static thread_local

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Without their alignment, which `checked` enforces with a message instead.
struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};

inline constinit thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = struct ShimStream*;
enum cudaMemcpyKind { cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };

// Null, or what went wrong.
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;
inline const char* cudaGetErrorString(cudaError_t error) { return error; }

namespace cuda_shim {

// Whether streams claim to be capturing a graph.
inline constinit thread_local bool capturing = false;

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);
void block_barrier();

// Waits for the whole warp, and returns the value that each of its lanes gave.
const uint64_t* exchange_in_warp(unsigned mask, uint64_t value);

// Fails the launch.
void report(const char* fault);

template <class T>
T* checked(T* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T)) report("misaligned address");
  return address;
}

}  // namespace cuda_shim

template <class Params>
cudaError_t cudaLaunchKernel(void (*kernel)(Params), dim3 grid, dim3 block, void** arguments,
                             size_t, cudaStream_t) {
  return cuda_shim::run_grid(grid, block, [&] { kernel(*static_cast<Params*>(arguments[0])); });
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = cuda_shim::capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

inline cudaError_t cudaMallocAsync(void** data, size_t count, cudaStream_t) {
  *data = new char[count];
  return cudaSuccess;
}

inline cudaError_t cudaFreeAsync(void* data, cudaStream_t) {
  delete[] static_cast<char*>(data);
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t) {
  std::memset(to, byte, count);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind,
                                   cudaStream_t) {
  std::memcpy(to, from, count);
  return cudaSuccess;
}

template <class T>
T __ldg(const T* from) {
  T value;
  std::memcpy(&value, static_cast<const void*>(cuda_shim::checked(from)), sizeof value);
  return value;
}

template <class T>
void __stwb(T* to, T value) {
  std::memcpy(static_cast<void*>(cuda_shim::checked(to)), &value, sizeof value);
}

inline void __syncthreads() { cuda_shim::block_barrier(); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = cuda_shim::exchange_in_warp(mask, vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane]) << lane;
  return ballot;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int gap) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, cuda_shim::exchange_in_warp(mask, bits) + ((threadIdx.x % 32) ^ gap),
              sizeof value);
  return value;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) >> (shift & 31);
}

inline unsigned __brev(unsigned bits) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (bits >> i & 1) << (31 - i);
  return reversed;
}
