#include "common/ffi_handler.h"
#include "cuda/kernels.h"

namespace jaxops {
namespace {

struct CudaBackend {
  using Context = ffi::PlatformStream<cudaStream_t>;
  static constexpr bool kCapturable = true;

  static void run(cudaStream_t stream, const Call&, const Plan& plan) {
    cuda::run_plan(plan, stream);
  }
};

}  // namespace

const Handler* cuda_handlers() { return HandlerTable<CudaBackend>::get(); }

}  // namespace jaxops
