// The one way in which CPU kernels use threads.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace jaxops::cpu {

struct Pool {
  int64_t threads;
  std::function<void(std::function<void()>)> schedule;
};

// Below about this many bytes of traffic, waking a thread costs more than it saves.
constexpr int64_t kBytesPerThread = 256 << 10;

// Calls `body(thread, begin, end)` on disjoint ranges that cover [0, count), and rethrows what it
// throws. Calls with the same `thread`, which is below `pool.threads` or 0, never overlap.
// `cost` is the whole job in bytes moved, or in bytes that could be moved in the same time.
using RangeBody = std::function<void(int64_t, int64_t, int64_t)>;
void parallel_ranges(const Pool& pool, int64_t count, int64_t cost, const RangeBody& body);

// The same for a `body(begin, end)` with no state.
template <class Body>
void parallel_for(const Pool& pool, int64_t count, int64_t cost, Body body) {
  parallel_ranges(pool, count, cost,
                  [&](int64_t, int64_t begin, int64_t end) { body(begin, end); });
}

// Calls `run(task)` for each task, on a Worker that each thread makes once from `arguments`.
template <class Worker, class... Arguments>
void parallel_tasks(const Pool& pool, int64_t count, int64_t cost, const Arguments&... arguments) {
  std::vector<std::unique_ptr<Worker>> workers(pool.threads + 1);
  parallel_ranges(pool, count, cost, [&](int64_t thread, int64_t begin, int64_t end) {
    if (!workers[thread]) workers[thread] = std::make_unique<Worker>(arguments...);
    for (int64_t task = begin; task < end; ++task) workers[thread]->run(task);
  });
}

}  // namespace jaxops::cpu
