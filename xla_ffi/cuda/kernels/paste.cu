// Pasting. The masks are small enough to stay in the cache, so each thread samples them directly.
// Where every instance has a plane of its own, a few blocks share the tiles of its box. Labels put
// all instances on one plane, so there a block finds the boxes that reach its pixels.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"

namespace jaxops::cuda {
namespace {

// Most boxes are small, and leave most of their blocks idle. This many keep the GPU full even so.
constexpr int64_t kPlaneBlocks = 8192;

template <class T>
struct Instance {
  using Real = Sum<T>;

  const PastePlan& plan;
  const T* mask;
  BoxSampler<Real> x, y;
  Window area;  // the part of the bounds that it may cover

  __device__ __forceinline__ Instance(const PastePlan& plan, int64_t flat, Window bounds)
      : plan(plan),
        mask(static_cast<const T*>(plan.masks) + flat * plan.mask_height * plan.mask_width) {
    area = plan.samplers(flat, bounds, x, y);
  }

  __device__ __forceinline__ Real at(int32_t row, int32_t column) const {
    const bool inside =
        row > 0 && row <= plan.mask_height && column > 0 && column <= plan.mask_width;
    return inside ? Real(mask[int64_t(row - 1) * plan.mask_width + column - 1]) : Real(0);
  }

  // A bit for each of `pixels` pixels of a row that the instance sets.
  template <int pixels>
  __device__ __forceinline__ unsigned sample(int32_t left, int32_t row) const {
    if (Window{left, row, left + pixels, row + 1}.within(area).empty()) return 0;
    const Tap<Real> down = y.tap(row);
    // A mask is mostly enlarged, so that neighbouring pixels read the same four values.
    Tap<Real> held{-1, -1, 0};
    Real near[2] = {}, far[2] = {};
    unsigned bits = 0;
#pragma unroll 1
    for (int i = 0; i < pixels; ++i) {
      const Tap<Real> tap = x.tap(left + i);
      if (tap.first != held.first || tap.second != held.second) {
        near[0] = at(down.first, tap.first), far[0] = at(down.first, tap.second);
        near[1] = at(down.second, tap.first), far[1] = at(down.second, tap.second);
        held = tap;
      }
      const Real top = near[0] + tap.weight * (far[0] - near[0]);
      const Real bottom = near[1] + tap.weight * (far[1] - near[1]);
      const Real value = top + down.weight * (bottom - top);
      bits |= unsigned(area.contains(left + i, row) && value >= Real(plan.threshold)) << i;
    }
    return bits;
  }
};

struct PlaneParams {
  PastePlan plan;
  Divider<int64_t> blocks_per_instance, instances;
};

template <class T>
__global__ void __launch_bounds__(kTileThreads, sizeof(T) == 8 ? 4 : 8)
    paste_planes_kernel(const __grid_constant__ PlaneParams p) {
  const Canvas& canvas = p.plan.canvas;
  const int64_t sharers = p.blocks_per_instance.divisor;
  for (int64_t job = blockIdx.x; job < canvas.batch * canvas.instances * sharers;
       job += gridDim.x) {
    int64_t flat = job;
    const auto share = unsigned(p.blocks_per_instance.split(flat));
    int64_t image = flat;
    const int64_t place = p.instances.split(image);
    const Instance<T> instance(p.plan, flat, canvas.visible(image));
    const Window area = instance.area;
    if (area.empty()) continue;

    // Tiles start on a whole byte of a packed row.
    const int32_t left = area.x1 / kRun * kRun;
    const unsigned across = (area.x2 - left + kTileWidth - 1) / kTileWidth;
    const unsigned down = (area.y2 - area.y1 + kTileHeight - 1) / kTileHeight;
    for (unsigned column = share, row = 0;; column += unsigned(sharers)) {
      row += column / across, column %= across;
      if (row >= down) break;
      const int32_t x = left + column * kTileWidth, y = area.y1 + row * kTileHeight;
      CanvasTile{canvas, image, {x, y, area.x2, area.y2}}.write_run(
          place, instance.template sample<kRun>(x + run_start(), y + run_row()));
    }
  }
}

// A thread has one pixel, and stops at the first instance that sets it.
template <class T>
__global__ void __launch_bounds__(kTileThreads, 4)
    paste_labels_kernel(const __grid_constant__ DrawParams<PastePlan> p) {
  __shared__ HitList hits;
  const Canvas& canvas = p.plan.canvas;
  p.for_each_tile([&](CanvasTile tile) {
    const int32_t x = tile.area.x1 + threadIdx.x % kWarp, y = tile.area.y1 + threadIdx.x / kWarp;
    const int64_t n = canvas.instances, first = tile.image * n;
    int32_t label = 0;
    for (int64_t start = 0; start < n; start += kTileThreads) {
      const int64_t own = start + threadIdx.x;
      const int count =
          hits.collect(own < n ? Instance<T>(p.plan, first + own, tile.area).area : Window{});
      for (int hit = 0; hit < count && !label; ++hit) {
        const int64_t place = start + hits.threads[hit];
        if (Instance<T>(p.plan, first + place, tile.area).template sample<1>(x, y))
          label = int32_t(place + 1);
      }
    }
    if (label)
      static_cast<int32_t*>(canvas.pixels)[(tile.image * canvas.height + y) * canvas.width + x] =
          label;
  });
}

template <class T>
void paste_planes(const PastePlan& plan, cudaStream_t stream) {
  const Canvas& canvas = plan.canvas;
  const int64_t instances = canvas.batch * canvas.instances;
  const int64_t tiles = ceil_div(canvas.width, kTileWidth) * ceil_div(canvas.height, kTileHeight);
  const int64_t sharers = lesser(tiles, ceil_div(kPlaneBlocks, instances));
  launch_blocks(paste_planes_kernel<T>, instances * sharers, kTileThreads, stream,
                PlaneParams{plan, Divider<int64_t>(sharers), Divider<int64_t>(canvas.instances)});
}

}  // namespace

void run(const PastePlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype, [&]<class T>(T) {
    draw_masks(plan.canvas, stream, [&] {
      plan.canvas.output == MaskOutput::kLabels
          ? launch_tiles(paste_labels_kernel<T>, plan, kWarp, kTileWarps, stream)
          : paste_planes<T>(plan, stream);
    });
  });
}

}  // namespace jaxops::cuda
