// Measures labels with integer atomics. A thread walks down one column of a tile, and updates the
// sums only when it meets another label. At the bottom, the lanes that hold one label add up first.
// The lowest labels, which in a map of classes are all of them, are summed in shared memory.
#include "cuda/kernels.h"
#include "cuda/support/divider.cuh"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kTile = kWarp;

struct MeasureParams {
  MeasurePlan plan;
  LabelSums* sums;
  int64_t slots, tiles;
  Divider<int64_t> columns, rows, slices;  // of tiles
};

// Some pixels of one label, in coordinates from the corner of their tile.
struct Patch {
  int32_t area, sum_x, sum_y;
  int32_t x1, y1, x2, y2;

  __device__ __forceinline__ static Patch none() { return {0, 0, 0, kTile, kTile, 0, 0}; }

  __device__ __forceinline__ void add(int x, int y) {
    ++area, sum_x += x, sum_y += y;
    x1 = x, x2 = x + 1, y1 = lesser(y1, y), y2 = y + 1;
  }

  __device__ __forceinline__ Patch of_warp() const {
    return {warp_sum(area), warp_sum(sum_x), warp_sum(sum_y), warp_min(x1),
            warp_min(y1),   warp_max(x2),    warp_max(y2)};
  }

  __device__ __forceinline__ void add_to(Patch& shared) const {
    atomicAdd(&shared.area, area), atomicAdd(&shared.sum_x, sum_x), atomicAdd(&shared.sum_y, sum_y);
    atomicMin(&shared.x1, x1), atomicMin(&shared.y1, y1);
    atomicMax(&shared.x2, x2), atomicMax(&shared.y2, y2);
  }

  __device__ __forceinline__ void add_to(LabelSums& sums, int32_t left, int32_t top, int32_t z,
                                         int rank) const {
    const auto along = [&](int axis, int32_t origin, int32_t sum, int32_t low, int32_t high) {
      atomicAdd(sums.coordinates + axis, static_cast<unsigned long long>(area) * origin + sum);
      atomicMin(sums.low + axis, origin + low);
      atomicMax(sums.high + axis, origin + high);
    };
    atomicAdd(&sums.area, area);
    along(0, left, sum_x, x1, x2);
    along(1, top, sum_y, y1, y2);
    if (rank == 3) along(2, z, 0, 0, 1);
  }
};

__global__ void __launch_bounds__(kBlockThreads, 4)
    measure_clear_kernel(const __grid_constant__ MeasureParams p) {
  for (int64_t slot = first_item<int64_t>(); slot < p.slots; slot += item_stride<int64_t>()) {
    p.sums[slot] = {};
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    measure_kernel(const __grid_constant__ MeasureParams p) {
  __shared__ Patch lowest_labels[kBlockWarps][kWarp];
  const Volumes& shape = p.plan.shape;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item - warp < p.tiles; item += warp_item_stride()) {
    // A warp beyond the last tile reads nothing, and still passes the block's barriers.
    int64_t image = lesser(item, p.tiles - 1);
    const int32_t left = p.columns.split(image) * kTile, top = p.rows.split(image) * kTile;
    const int32_t z = p.slices.split(image);
    const int32_t* corner =
        p.plan.labels + image * shape.pixels() + ((z * shape.height + top) * shape.width + left);
    LabelSums* sums = p.sums + image * p.plan.max_label;
    const bool has_column = item < p.tiles && lane < shape.width - left;
    const int rows = has_column ? lesser(kTile, shape.height - top) : 0;

    Patch patch = lowest_labels[warp][lane] = Patch::none();
    int32_t held_label = 0;
    const auto add_patch = [&] {
      held_label <= kWarp ? patch.add_to(lowest_labels[warp][held_label - 1])
                          : patch.add_to(sums[held_label - 1], left, top, z, p.plan.rank);
    };
    __syncthreads();
#pragma unroll 1
    for (int y = 0; y < rows; ++y) {
      const int32_t label = corner[y * shape.width + lane];
      if (label < 1 || label > p.plan.max_label) continue;
      if (label != held_label && held_label) add_patch(), patch = Patch::none();
      held_label = label;
      patch.add(lane, y);
    }

    if (const unsigned holders = __ballot_sync(kWholeWarp, held_label != 0)) {
      const int leader = __ffs(holders) - 1;
      const bool is_like_leader = __shfl_sync(kWholeWarp, held_label, leader) == held_label;
      const Patch together = (is_like_leader ? patch : Patch::none()).of_warp();
      if (lane == leader) patch = together;
      if (lane == leader || (held_label && !is_like_leader)) add_patch();
    }
    __syncthreads();
    const Patch low = lowest_labels[warp][lane];
    if (low.area) low.add_to(sums[lane], left, top, z, p.plan.rank);
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    measure_write_kernel(const __grid_constant__ MeasureParams p) {
  for (int64_t slot = first_item<int64_t>(); slot < p.slots; slot += item_stride<int64_t>()) {
    p.plan.write(slot, p.sums[slot]);
  }
}

}  // namespace

void run(const MeasurePlan& plan, cudaStream_t stream) {
  const Volumes& shape = plan.shape;
  if (shape.batch == 0 || plan.max_label == 0) return;
  require(plan.workspace.data, "the CUDA kernels need a workspace");
  const int64_t columns = ceil_div(shape.width, kTile), rows = ceil_div(shape.height, kTile);
  const MeasureParams p{
      plan,
      plan.workspace.part<LabelSums>(MeasureLayout<ExactSize>(plan.max_label).sums),
      shape.batch * plan.max_label,
      shape.batch * shape.depth * rows * columns,
      Divider<int64_t>(columns),
      Divider<int64_t>(rows),
      Divider<int64_t>(shape.depth)};
  launch_items(measure_clear_kernel, p.slots, stream, p);
  launch_items(measure_kernel, p.tiles * kWarp, stream, p);
  launch_items(measure_write_kernel, p.slots, stream, p);
}

}  // namespace jaxops::cuda
