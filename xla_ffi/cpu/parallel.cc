#include "cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "common/portable.h"

namespace jaxops::cpu {
namespace {

// No range costs more than this, so a thread that the system slows down holds little back.
constexpr int64_t kMaxRangeBytes = 2 << 20;

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

// The items that one thread has yet to start. It works from the front, and idle threads steal
// from the back. Threads so stay far apart: two that fault in one huge page both have to zero it.
struct alignas(64) Share {
  std::mutex mutex;
  Range left;
};

// Waiting for a scheduled task deadlocks when every pool thread is itself inside a kernel. So the
// caller works and steals too, and waits only for ranges that a running thread has claimed. A task
// may therefore start after the caller has returned: it shares ownership of the job, finds
// nothing to claim, and never touches `body`.
struct Job {
  const RangeBody* body;
  int64_t count, min_range, max_range;
  std::vector<Share> shares;
  std::atomic<int64_t> finished{0};
  std::once_flag failed;
  std::exception_ptr failure;

  // Ranges shrink as a share nears its end, so that threads finish together.
  Range claim(Share& share) const {
    const std::lock_guard lock(share.mutex);
    Range& left = share.left;
    const int64_t size = std::min(left.size(), clip(left.size() / 2, min_range, max_range));
    left.begin += size;
    return {left.begin - size, left.begin};
  }

  // Refills the empty share of `thread`. False if all are empty.
  bool steal(size_t thread) {
    for (size_t other = 1; other < shares.size(); ++other) {
      Share &own = shares[thread], &victim = shares[(thread + other) % shares.size()];
      const std::scoped_lock lock(own.mutex, victim.mutex);
      const int64_t size = victim.left.size();
      if (size == 0) continue;
      own.left = {victim.left.begin + (size > min_range ? size / 2 : 0), victim.left.end};
      victim.left.end = own.left.begin;
      return true;
    }
    return false;
  }

  void work(size_t thread) {
    do {
      for (Range range; (range = claim(shares[thread])).size() > 0;) {
        try {
          (*body)(thread, range.begin, range.end);
        } catch (...) {
          std::call_once(failed, [&] { failure = std::current_exception(); });
        }
        if ((finished += range.size()) == count) finished.notify_one();
      }
    } while (steal(thread));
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

void parallel_ranges(const Pool& pool, int64_t count, int64_t cost, const RangeBody& body) {
  if (count <= 0) return;
  const int64_t threads = std::min({pool.threads, count, cost / kBytesPerThread});
  if (threads <= 1) return body(0, 0, count);

  const auto job = std::make_shared<Job>();
  job->body = &body;
  job->count = count;
  job->min_range = ceil_div(count, cost / (kBytesPerThread / 2));
  job->max_range = ceil_div(count, ceil_div(cost, kMaxRangeBytes));
  job->shares = std::vector<Share>(threads);
  for (int64_t thread = 0; thread < threads; ++thread) {
    job->shares[thread].left = {count * thread / threads, count * (thread + 1) / threads};
  }
  for (int64_t helper = 1; helper < threads; ++helper) {
    try {
      pool.schedule([job, helper] { job->work(helper); });
    } catch (const std::bad_alloc&) {
      break;  // unwinding now would free `body` under the helpers that did start
    }
  }
  job->work(0);
  job->wait();
  if (job->failure) std::rethrow_exception(job->failure);
}

}  // namespace jaxops::cpu
