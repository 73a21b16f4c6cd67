#include "common/ffi_handler.h"
#include "cuda/kernels.h"

namespace jaxops {
namespace {

struct CudaBackend {
  using Context = ffi::PlatformStream<cudaStream_t>;

  static bool is_capturable(const Target& target) { return !target.is_retired_on_cuda(); }

  static void run(cudaStream_t stream, size_t target, Call& call) {
    cuda::run_target(target, call, stream);
  }
};

}  // namespace

const Handler* cuda_handlers() { return HandlerTable<CudaBackend>::get(); }

}  // namespace jaxops
