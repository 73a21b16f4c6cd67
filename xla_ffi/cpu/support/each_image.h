// For kernels that can either share the images of a batch among the threads, or split one image.
#pragma once

#include "common/portable.h"
#include "cpu/parallel.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Calls `run(image, threads)` on Workers made from `plan`. Whole images keep their data in one
// core's cache, so they are split only if there are too few to keep every thread busy.
template <class Worker, class Plan>
void each_image(const Pool& pool, int64_t batch, int64_t image_cost, const Plan& plan) {
  if (batch < 4 * pool.threads && batch % greater<int64_t>(pool.threads, 1) != 0 &&
      image_cost >= 2 * kBytesPerThread) {
    Worker worker(plan);
    for (int64_t image = 0; image < batch; ++image) worker.run(image, pool);
    return;
  }
  struct Alone : Worker {
    using Worker::Worker;
    void run(int64_t image) { Worker::run(image, Pool{1, nullptr}); }
  };
  parallel_tasks<Alone>(pool, batch, batch * image_cost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
