// A fixed pool of threads, standing in for XLA's.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/parallel.h"

namespace jaxops::testing {

class ThreadPool {
 public:
  explicit ThreadPool(int size) {
    for (int i = 0; i < size; ++i) threads_.emplace_back([this] { serve(); });
  }

  // Runs what is still queued first.
  ~ThreadPool() {
    for (size_t i = 0; i < threads_.size(); ++i) schedule(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  void schedule(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(task));
    ready_.notify_one();
  }

  cpu::Pool handle() {
    return {int64_t(threads_.size()), [this](auto task) { schedule(std::move(task)); }};
  }

 private:
  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      ready_.wait(lock, [&] { return !queue_.empty(); });
      const std::function<void()> task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      if (!task) return;
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
};

}  // namespace jaxops::testing
