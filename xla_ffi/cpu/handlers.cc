#include "common/ffi_handler.h"
#include "cpu/huge_pages.h"
#include "cpu/isa.h"

namespace jaxops {
namespace {

struct CpuBackend {
  using Context = ffi::ThreadPool;

  static bool is_capturable(const Target&) { return false; }

  static void run(ffi::ThreadPool threads, size_t target, Call& call) {
    for (const Buffer& result : call.results) cpu::advise_huge_pages(result.data, result.bytes());
    const cpu::Pool pool{threads.num_threads(),
                         [&](std::function<void()> task) { threads.Schedule(std::move(task)); }};
    cpu::active_isa().run(target, call, pool);
  }
};

}  // namespace

const Handler* cpu_handlers() { return HandlerTable<CpuBackend>::get(); }

}  // namespace jaxops
