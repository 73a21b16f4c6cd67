// The test-only library: the CUDA kernels behind handlers for XLA's CPU platform. It does not
// depend on Python, so one build serves every interpreter.
#include <cstring>

#include "common/ffi_handler.h"
#include "cuda/kernels.h"

namespace jaxops {
namespace {

struct HostBackend {
  using Context = ffi::ThreadPool;

  static bool is_capturable(const Target&) { return false; }

  // Results start as a pattern that no test expects, so an element left unwritten shows.
  static void run(ffi::ThreadPool, size_t target, Call& call) {
    for (const Buffer& result : call.results) {
      if (result.bytes() && (call.operands.empty() || result.data != call.operands[0].data)) {
        std::memset(result.data, 0xfb, result.bytes());
      }
    }
    cuda::run_target(target, call, nullptr);
  }
};

}  // namespace
}  // namespace jaxops

extern "C" [[gnu::visibility("default")]] const jaxops::Handler* jaxops_host_handlers() {
  return jaxops::HandlerTable<jaxops::HostBackend>::get();
}
