#include "monitor.h"

#include <link.h>

#include <algorithm>

namespace cuda_shim {
namespace {

constinit thread_local Monitor* active = nullptr;

// `__shared__` is `thread_local` here, so shared memory is this module's thread-local storage.
std::span<const char> thread_local_storage() {
  std::span<const char> found(reinterpret_cast<const char*>(&threadIdx), 0);
  const auto visit = [](dl_phdr_info* module, size_t, void* context) {
    auto& storage = *static_cast<std::span<const char>*>(context);
    const auto* begin = static_cast<const char*>(module->dlpi_tls_data);
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type == PT_TLS &&
          uintptr_t(storage.data()) - uintptr_t(begin) < segment.p_memsz) {
        storage = {begin, segment.p_memsz};
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &found);
  return found;
}

// These lie in the same storage, and are not shared memory.
bool is_built_in(uintptr_t address) {
  const auto is_in = [&](const dim3& variable) {
    return address - uintptr_t(&variable) < sizeof variable;
  };
  return is_in(threadIdx) || is_in(blockIdx) || is_in(blockDim) || is_in(gridDim);
}

}  // namespace

Monitor::Monitor(bool finds_races) : finds_races_(finds_races) {
  observer = active = this;
  const auto storage = thread_local_storage();
  shared_ = region_at(storage.data(), storage.size());
}

Monitor::~Monitor() { observer = active = nullptr; }

Monitor::Region Monitor::region_at(const void* data, size_t bytes) const {
  return {uintptr_t(data), bytes, std::vector<History>(finds_races_ ? bytes : 0)};
}

void Monitor::watch(const void* data, size_t bytes) { global_.push_back(region_at(data, bytes)); }

void Monitor::begin_launch() {
  launch_began_ = phase_ + 1;
  launches_.push_back({.blocks = gridDim.x});
}

void Monitor::begin_block() {
  block_began_ = ++phase_;
  loads_.assign(blockDim.x, 0);
  in_block_ = true;
}

void Monitor::pass_barrier() { ++phase_; }

void Monitor::end_block() {
  in_block_ = false;
  LaunchCounts& counts = launches_.back();
  counts.barriers = std::max<int64_t>(counts.barriers, phase_ - block_began_);
  counts.chain = std::max(counts.chain, std::ranges::max(loads_));
}

void Monitor::update_atomically(const void* address, size_t bytes, Update update) {
  access(uintptr_t(address), bytes, Access::kUpdate, update);
}

void Monitor::access(uintptr_t address, size_t bytes, Access kind, Update update) {
  if (!in_block_) return;
  if (shared_.holds(address)) {
    if (!is_built_in(address)) record(shared_, address, bytes, kind, update);
    return;
  }
  // What is in no region is a thread's own stack, or the kernel's parameters.
  for (Region& region : global_) {
    if (!region.holds(address)) continue;
    launches_.back().total_loads += kind != Access::kWrite;
    return record(region, address, bytes, kind, update);
  }
}

void Monitor::record(Region& region, uintptr_t address, size_t bytes, Access kind, Update update) {
  const uint16_t thread = threadIdx.x;
  loads_[thread] += kind != Access::kWrite;
  const size_t first = address - region.begin;
  for (size_t i = first; i < std::min(first + bytes, region.histories.size()); ++i) {
    History& history = region.histories[i];
    if (const char* fault = fault_of(history, &region == &shared_, kind, update)) report(fault);
    Accesses& alike = history[int(kind)];
    // Shared memory starts afresh in each phase, as far as races go.
    if (alike.first < launch_began_) alike.first = phase_, alike.updates = 0;
    if (&region == &shared_ && alike.last < phase_) alike.updates = 0;
    alike.updates |= 1 << int(update);
    const bool has_company = alike.last == phase_ && alike.thread != thread;
    alike.last = phase_, alike.thread = has_company ? kSeveralThreads : thread;
  }
}

const char* Monitor::fault_of(const History& history, bool is_shared, Access kind,
                              Update update) const {
  using enum Access;
  const auto conflicts = [&](Access other) {
    if (kind == kWrite || other == kWrite) return true;
    if (kind == kUpdate && other == kUpdate) return history[int(other)].updates != 1 << int(update);
    return (kind == kUpdate && other == kRead) || (kind == kRead && other == kUpdate);
  };
  for (const Access other : {kRead, kWrite, kUpdate, kVolatileRead}) {
    if (!conflicts(other)) continue;
    const Accesses& earlier = history[int(other)];
    if (earlier.last == phase_ && earlier.thread != threadIdx.x) return kRaceInBlock;
    const bool by_another_block = earlier.first >= launch_began_ && earlier.first < block_began_;
    if (!is_shared && by_another_block) return kRaceAcrossBlocks;
  }
  const bool is_unwritten = history[int(Access::kWrite)].last < block_began_;
  return is_shared && is_unwritten && kind != Access::kWrite ? kUnwrittenShared : nullptr;
}

}  // namespace cuda_shim

extern "C" {

void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}

void __tsan_read_range(void* address, size_t bytes) {
  using namespace cuda_shim;
  if (active) active->access(uintptr_t(address), bytes, Access::kRead);
}

void __tsan_write_range(void* address, size_t bytes) {
  using namespace cuda_shim;
  if (active) active->access(uintptr_t(address), bytes, Access::kWrite);
}

#define HOOKS(bytes)                                                            \
  void __tsan_read##bytes(void* address) { __tsan_read_range(address, bytes); } \
  void __tsan_write##bytes(void* address) { __tsan_write_range(address, bytes); }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void __tsan_volatile_read4(void* address) {
  using namespace cuda_shim;
  if (active) active->access(uintptr_t(address), 4, Access::kVolatileRead);
}
}
