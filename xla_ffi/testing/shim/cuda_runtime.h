// Enough of CUDA to run the real kernel and launch source on the host. Every thread of every block
// runs, as a fiber that yields at barriers. Launch limits and vector alignment are enforced.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#ifdef __SANITIZE_THREAD__
// GCC calls no hook for the store of a struct that a function returns, so the monitor would miss
// it.
#define __forceinline__ inline __attribute__((always_inline))
#else
#define __forceinline__ inline
#endif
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

enum class Update { kAdd, kMin, kMax };

// Is told how the launches of this thread proceed.
struct Observer {
  virtual void begin_launch() = 0;
  virtual void begin_block() = 0;
  virtual void pass_barrier() = 0;
  virtual void end_block() = 0;
  virtual void update_atomically(const void* address, size_t bytes, Update update) = 0;

 protected:
  ~Observer() = default;
};
inline constinit thread_local Observer* observer = nullptr;

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);

// Waits for the whole block, and returns whether any of its threads voted.
bool block_barrier(bool vote);

// These wait for the whole warp. They return each lane's vote, and the value that `lane` gave.
unsigned vote_in_warp(unsigned mask, bool vote);
uint64_t exchange_in_warp(unsigned mask, uint64_t value, unsigned lane);

// Returns what was there. It is out of line, so that the monitor sees no plain load or store.
// Before a minimum it lets other threads run, so that they can change what this one has just read.
template <class T>
T update_atomically(T* to, T value, Update update);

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
  if (cuda_shim::capturing) return "a nested graph may not allocate";
  *data = std::memset(new char[count], 0xfb, count);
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

inline void __syncthreads() { cuda_shim::block_barrier(false); }
inline int __syncthreads_or(int vote) { return cuda_shim::block_barrier(vote); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return cuda_shim::vote_in_warp(mask, vote);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = cuda_shim::exchange_in_warp(mask, bits, lane & 31);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int gap) {
  return __shfl_sync(mask, value, threadIdx.x ^ gap);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned gap) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < gap ? lane : lane - gap);
}

// There are none for floats, whose sums would depend on the order.
#define JAXOPS_ATOMIC(name, T, update)                                         \
  inline T name(T* to, T value) {                                              \
    return cuda_shim::update_atomically(to, value, cuda_shim::Update::update); \
  }
JAXOPS_ATOMIC(atomicAdd, int, kAdd)
JAXOPS_ATOMIC(atomicAdd, unsigned long long, kAdd)
JAXOPS_ATOMIC(atomicMin, int, kMin)
JAXOPS_ATOMIC(atomicMax, int, kMax)
#undef JAXOPS_ATOMIC

inline int __ffsll(uint64_t bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline int __ffs(unsigned bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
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
