// A test-only library like that of host_handlers.cc, which launches as many blocks as a GPU would
// get, and counts the work of each launch.
#include <mutex>

#include "common/ffi_handler.h"
#include "cuda/kernels.h"
#include "cuda/support/limits.h"
#include "monitor.h"

namespace jaxops {
namespace {

std::mutex mutex;
std::vector<cuda_shim::LaunchCounts> launches;

struct CountedBackend {
  using Context = ffi::ThreadPool;

  static bool is_capturable(const Target&) { return false; }

  static void run(ffi::ThreadPool, size_t target, Call& call) {
    cuda::kMaxBlocks = cuda::kRealMaxBlocks;
    cuda::kThreadsToFill = cuda::kRealThreadsToFill;
    cuda_shim::Monitor monitor(false);
    for (const auto* buffers : {&call.operands, &call.results}) {
      for (const Buffer& buffer : *buffers) monitor.watch(buffer.data, buffer.bytes());
    }
    cuda::run_target(target, call, nullptr);
    const std::lock_guard lock(mutex);
    launches.insert(launches.end(), monitor.launches().begin(), monitor.launches().end());
  }
};

}  // namespace
}  // namespace jaxops

extern "C" [[gnu::visibility("default")]] const jaxops::Handler* jaxops_host_handlers() {
  return jaxops::HandlerTable<jaxops::CountedBackend>::get();
}

// Hands over the counts of the oldest launch that has not been taken, if there is one.
extern "C" [[gnu::visibility("default")]] bool jaxops_take_launch(cuda_shim::LaunchCounts* counts) {
  const std::lock_guard lock(jaxops::mutex);
  if (jaxops::launches.empty()) return false;
  *counts = jaxops::launches.front();
  jaxops::launches.erase(jaxops::launches.begin());
  return true;
}
