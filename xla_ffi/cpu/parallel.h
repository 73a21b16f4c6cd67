// The one way in which CPU kernels use threads.
#pragma once

#include <cstdint>
#include <functional>

namespace jaxops::cpu {

struct Pool {
  int64_t threads;
  std::function<void(std::function<void()>)> schedule;
};

// Below about this many bytes of traffic, waking a thread costs more than it saves.
constexpr int64_t kBytesPerThread = 256 << 10;

// Calls `body(begin, end)` on disjoint ranges that cover [0, count), and rethrows what it throws.
// `cost` is the whole job in bytes moved, or in bytes that could be moved in the same time.
void parallel_for(const Pool& pool, int64_t count, int64_t cost,
                  const std::function<void(int64_t, int64_t)>& body);

}  // namespace jaxops::cpu
