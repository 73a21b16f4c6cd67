#include <list>

#include "common/overlap.h"
#include "cuda/kernels.h"
#include "cuda/support/stream_memory.h"

namespace jaxops::cuda {
namespace {

void* copy_of(const Buffer& operand, StreamMemory& memory, cudaStream_t stream) {
  // XLA nests what it captures in a larger graph, where allocation is not allowed.
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(stream, &capture));
  require(capture == cudaStreamCaptureStatusNone,
          "an operand shares memory with a result inside a CUDA graph. Export the function again "
          "with this release of jaxops, or set XLA_FLAGS=--xla_gpu_enable_command_buffer=");
  void* copy = memory.allocate(operand.bytes());
  check(cudaMemcpyAsync(copy, operand.data, operand.bytes(), cudaMemcpyDeviceToDevice, stream));
  return copy;
}

}  // namespace

void run_target(size_t target, Call& call, cudaStream_t stream) {
  std::list<StreamMemory> copies;
  separate_operands(call, kTargets[target].in_place, [&](const Buffer& operand) {
    return copy_of(operand, copies.emplace_back(stream), stream);
  });
  size_t row = 0;
#define JAXOPS_RUN(name, planner) \
  if (target == row++) return run(planner(call), stream);
  JAXOPS_TARGETS(JAXOPS_RUN)
}

}  // namespace jaxops::cuda
