// Runs parallel_for under ThreadSanitizer, from more callers than the pool has threads and from
// the pool's own threads, which is the arrangement that deadlocks a plain schedule-and-wait.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <latch>
#include <stdexcept>

#include "testing/thread_pool.h"

namespace {

using jaxops::cpu::parallel_for;
using jaxops::cpu::Pool;

constexpr int64_t kCostly = int64_t{1} << 30;

bool visits_each_item_once(const Pool& pool, int64_t count, int64_t cost) {
  std::vector<int> visits(count);
  const auto visit = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
    std::this_thread::yield();
  };
  parallel_for(pool, count, cost, visit);
  return std::ranges::count(visits, 1) == count;
}

bool rethrows(const Pool& pool) {
  try {
    parallel_for(pool, 100, kCostly, [](int64_t, int64_t) { throw std::runtime_error("thrown"); });
  } catch (const std::runtime_error&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  constexpr int kCallers = 24, kRounds = 40;
  std::atomic<int> failures = 0;
  std::latch done(kCallers);
  jaxops::testing::ThreadPool threads(4);
  const Pool pool = threads.handle();
  const auto call = [&] {
    for (int round = 0; round < kRounds; ++round) {
      failures += !visits_each_item_once(pool, round * 37, round % 2 ? kCostly : kCostly >> 9);
    }
    failures += !rethrows(pool);
  };
  for (int caller = 0; caller < kCallers; ++caller) {
    threads.schedule([&] { call(), done.count_down(); });
  }
  call();
  done.wait();
  std::printf("parallel_for: %d passed, %d failed\n", (kCallers + 1) * (kRounds + 1) - failures,
              failures.load());
  return failures > 0;
}
