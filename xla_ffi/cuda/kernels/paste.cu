// Pasting. A block finds the boxes that reach its tile, and each thread samples their masks, which
// are small enough to stay in the cache, at its own eight pixels.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"

namespace jaxops::cuda {
namespace {

// A bit for each of this thread's pixels that the instance sets.
template <class T>
__device__ __forceinline__ unsigned paste_run(const PastePlan& plan, int64_t instance,
                                              Window tile) {
  using Real = Sum<T>;
  BoxSampler<Real> x, y;
  const Window area = plan.samplers(instance, tile, x, y);
  const int32_t left = tile.x1 + run_start(), row = tile.y1 + run_row();
  if (Window{left, row, left + kRun, row + 1}.within(area).empty()) return 0;

  const T* mask = static_cast<const T*>(plan.masks) + instance * plan.mask_height * plan.mask_width;
  const auto at = [&](int32_t r, int32_t c) {
    const bool inside = r > 0 && r <= plan.mask_height && c > 0 && c <= plan.mask_width;
    return inside ? Real(mask[int64_t(r - 1) * plan.mask_width + c - 1]) : Real(0);
  };
  const Tap<Real> down = y.tap(row);
  unsigned bits = 0;
#pragma unroll 2
  for (int i = 0; i < kRun; ++i) {
    const Tap<Real> tap = x.tap(left + i);
    const auto along = [&](int32_t r) {
      const Real near = at(r, tap.first);
      return near + tap.weight * (at(r, tap.second) - near);
    };
    const Real top = along(down.first), value = top + down.weight * (along(down.second) - top);
    bits |= unsigned(area.contains(left + i, row) && value >= Real(plan.threshold)) << i;
  }
  return bits;
}

template <class T>
__global__ void __launch_bounds__(kTileThreads, 4)
    paste_kernel(const __grid_constant__ DrawParams<PastePlan> p) {
  __shared__ HitList hits;
  const int64_t n = p.plan.canvas.instances;
  p.for_each_tile([&](CanvasTile tile) {
    for (int64_t start = 0; start < n; start += kTileThreads) {
      const int64_t mine = start + threadIdx.x;
      BoxSampler<Sum<T>> x, y;
      const int count = hits.collect(
          mine < n ? p.plan.samplers(tile.image * n + mine, tile.area, x, y) : Window{});
      for (int hit = 0; hit < count; ++hit) {
        const int64_t instance = start + hits.threads[hit];
        tile.write_run(instance, paste_run<T>(p.plan, tile.image * n + instance, tile.area));
      }
    }
  });
}

}  // namespace

void run(const PastePlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype,
              [&](auto element) { draw_masks(paste_kernel<decltype(element)>, plan, stream); });
}

}  // namespace jaxops::cuda
