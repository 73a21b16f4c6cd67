#include "cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>

#include "common/portable.h"

namespace jaxops::cpu {
namespace {

// Waiting for a scheduled task deadlocks when every pool thread is itself inside a kernel. So the
// caller claims ranges too, and waits only for ranges that a running thread has claimed. A task
// may therefore start after the caller has returned: it shares ownership of the job, finds
// nothing to claim, and never touches `body`.
struct Job {
  const std::function<void(int64_t, int64_t)>* body;
  int64_t count, threads, min_range, max_range;
  std::atomic<int64_t> claimed{0}, finished{0};
  std::once_flag failed;
  std::exception_ptr failure;

  void work() {
    int64_t begin = claimed.load();
    while (begin < count) {
      // Ranges shrink as the job nears its end: long ones keep threads on separate huge pages,
      // and short ones let them finish together.
      const int64_t share = clip((count - begin) / (2 * threads), min_range, max_range);
      const int64_t end = std::min(count, begin + share);
      if (!claimed.compare_exchange_weak(begin, end)) continue;
      try {
        (*body)(begin, end);
      } catch (...) {
        std::call_once(failed, [&] { failure = std::current_exception(); });
      }
      if (finished.fetch_add(end - begin) + (end - begin) == count) finished.notify_one();
      begin = claimed.load();
    }
  }

  // The last range is short, so it usually ends sooner than a sleeping thread could be woken.
  void wait() {
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    for (int64_t seen; (seen = finished.load()) < count;) {
      if (std::chrono::steady_clock::now() > patience) finished.wait(seen);
    }
  }
};

}  // namespace

void parallel_for(const Pool& pool, int64_t count, int64_t cost,
                  const std::function<void(int64_t, int64_t)>& body, int64_t max_range) {
  if (count <= 0) return;
  const int64_t threads = std::min({pool.threads, count, cost / kBytesPerThread});
  if (threads <= 1) return body(0, count);

  const auto job = std::make_shared<Job>();
  job->body = &body;
  job->count = count;
  job->threads = threads;
  job->min_range = ceil_div(count, cost / (kBytesPerThread / 2));
  job->max_range = max_range;
  for (int64_t helper = 1; helper < threads; ++helper) {
    try {
      pool.schedule([job] { job->work(); });
    } catch (const std::bad_alloc&) {
      break;  // unwinding now would free `body` under the helpers that did start
    }
  }
  job->work();
  job->wait();
  if (job->failure) std::rethrow_exception(job->failure);
}

}  // namespace jaxops::cpu
