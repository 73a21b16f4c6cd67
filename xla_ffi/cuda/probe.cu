#include <cuda_runtime.h>

#include <thread>

#include "cuda/probe.h"

namespace jaxops::cuda {
namespace {

// Built for the same architectures as every other kernel, so it loads wherever they do.
__global__ void probe_kernel() {}

}  // namespace

Probe probe(int device) {
  Probe found{"", 0, CUDART_VERSION};
  // The current device belongs to the thread, and the caller's must not change.
  std::thread([&] {
    cudaDriverGetVersion(&found.driver);
    cudaFuncAttributes attributes;
    cudaError_t status = cudaSetDevice(device);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, probe_kernel);
    if (status != cudaSuccess) found.error = cudaGetErrorName(status);
  }).join();
  return found;
}

}  // namespace jaxops::cuda
