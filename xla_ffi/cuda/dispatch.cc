#include <list>

#include "common/overlap.h"
#include "cuda/kernels.h"
#include "cuda/support/check.h"

namespace jaxops::cuda {
namespace {

// A copy of an operand that lasts, in the stream's order, until the kernels have read it.
class DeviceCopy {
 public:
  explicit DeviceCopy(cudaStream_t stream) : stream_(stream) {}
  DeviceCopy(const DeviceCopy&) = delete;
  ~DeviceCopy() {
    if (data_) cudaFreeAsync(data_, stream_);
  }

  void* of(const Buffer& operand) {
    // XLA nests what it captures in a larger graph, where allocation is not allowed.
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(stream_, &capture));
    require(capture == cudaStreamCaptureStatusNone,
            "an operand shares memory with a result inside a CUDA graph. Export the function again "
            "with this release of jaxops, or set XLA_FLAGS=--xla_gpu_enable_command_buffer=");
    check(cudaMallocAsync(&data_, operand.bytes(), stream_));
    check(cudaMemcpyAsync(data_, operand.data, operand.bytes(), cudaMemcpyDeviceToDevice, stream_));
    return data_;
  }

 private:
  cudaStream_t stream_;
  void* data_ = nullptr;
};

}  // namespace

void run_target(size_t target, Call& call, cudaStream_t stream) {
  std::list<DeviceCopy> copies;
  separate_operands(call, kTargets[target].in_place,
                    [&](const Buffer& operand) { return copies.emplace_back(stream).of(operand); });
  size_t row = 0;
#define JAXOPS_RUN(name, planner) \
  if (target == row++) return run(planner(call), stream);
  JAXOPS_TARGETS(JAXOPS_RUN)
}

}  // namespace jaxops::cuda
