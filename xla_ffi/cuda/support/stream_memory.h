// Device memory for calls that XLA gave none.
#pragma once

#include "common/workspace.h"
#include "cuda/support/check.h"

namespace jaxops::cuda {

// Lasts, in the stream's order, until the kernels that were launched in its lifetime have run.
class StreamMemory {
 public:
  explicit StreamMemory(cudaStream_t stream) : stream_(stream) {}
  StreamMemory(const StreamMemory&) = delete;
  ~StreamMemory() {
    if (data_) cudaFreeAsync(data_, stream_);
  }

  // At most once.
  void* allocate(int64_t bytes) {
    check(cudaMallocAsync(&data_, bytes, stream_));
    return data_;
  }

 private:
  cudaStream_t stream_;
  void* data_ = nullptr;
};

// A plan's workspace. Only a retired target comes without one, and CUDA graphs leave those out.
class HeldWorkspace : public Workspace {
 public:
  HeldWorkspace(const Workspace& workspace, cudaStream_t stream)
      : Workspace(workspace), memory_(stream) {
    if (!data) data = memory_.allocate(checked_product(checked_product(batch, lines), kLineBytes));
  }

 private:
  StreamMemory memory_;
};

}  // namespace jaxops::cuda
