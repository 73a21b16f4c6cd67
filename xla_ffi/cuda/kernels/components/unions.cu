// One launch unites the pixels within each tile of a slice, in shared memory. A second unites those
// in different tiles and slices.
#include "cuda/kernels/components/forest.cuh"
#include "cuda/kernels/components/unions.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kTile = kWarp, kRowsPerWarp = kTile / kBlockWarps;

struct UnionParams {
  ComponentsPlan plan;
  int32_t* parents;
  int64_t tiles;
  Divider<int64_t> columns, rows, slices;  // of tiles
};

template <class T>
struct ImageTile {
  const T* image;
  int32_t* parents;
  int32_t z, top, left;

  __device__ __forceinline__ ImageTile(const UnionParams& p, int64_t tile) {
    left = p.columns.split(tile) * kTile, top = p.rows.split(tile) * kTile;
    z = p.slices.split(tile);
    image = static_cast<const T*>(p.plan.image) + tile * p.plan.shape.pixels();
    parents = p.parents + tile * p.plan.shape.pixels();
  }
};

// Calls `link(dx)` for the pixels of an earlier row, which starts at `other`, that the nonzero
// pixel `x` of `row` must be united with. It leaves out each link that its neighbours in `row`
// imply, so two runs that touch have one.
template <class T, class Link>
__device__ __forceinline__ void each_link(const T* row, const T* other, int32_t x, int32_t width,
                                          int slack, Link link) {
  const T value = row[x];
  const auto equals = [&](const T* in, int32_t at) {
    return at >= 0 && at < width && in[at] == value;
  };
  if (other[x] == value) {
    if (!(equals(row, x - 1) && equals(other, x - 1))) link(0);
  } else if (slack) {
#pragma unroll 1
    for (int dx = -1; dx <= 1; dx += 2) {
      if (equals(other, x + dx) && !equals(row, x + dx)) link(dx);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    components_within_kernel(const __grid_constant__ UnionParams p) {
  __shared__ int32_t forest[kTile * kTile];
  const Volumes& shape = p.plan.shape;
  const int lane = threadIdx.x % kWarp, first_row = threadIdx.x / kWarp * kRowsPerWarp;
#pragma unroll 1
  for (int64_t job = blockIdx.x; job < p.tiles; job += gridDim.x) {
    const ImageTile<T> tile(p, job);
    const int32_t rows = shape.height - tile.top, x = tile.left + lane;
    const int32_t origin = (tile.z * shape.height + tile.top) * shape.width;

    // Each pixel starts under the first of its run.
    unsigned are_set = 0;
#pragma unroll
    for (int k = 0; k < kRowsPerWarp; ++k) {
      const int r = first_row + k;
      const T value = r < rows && x < shape.width ? tile.image[origin + r * shape.width + x] : 0;
      using Shuffled = std::common_type_t<T, unsigned>;
      const bool differs = __shfl_up_sync(kWholeWarp, Shuffled(value), 1) != value;
      const unsigned starts = (__ballot_sync(kWholeWarp, differs) | 1) & ~(~1u << lane);
      forest[r * kTile + lane] = r * kTile + kWarp - 1 - __clz(starts);
      are_set |= (value != 0) << k;
    }
    __syncthreads();

#pragma unroll 1
    for (int k = 0; k < kRowsPerWarp; ++k) {
      const int r = first_row + k, own = r * kTile + lane;
      if (r == 0 || !(are_set >> k & 1)) continue;
      const T* row = tile.image + (origin + r * shape.width);
      each_link(row, row - shape.width, x, shape.width, p.plan.most_steps > 1, [&](int dx) {
        if (unsigned(lane + dx) < kTile) unite(forest, own, own - kTile + dx);
      });
    }
    __syncthreads();

#pragma unroll 1
    for (int k = 0; k < kRowsPerWarp; ++k) {
      const int r = first_row + k;
      if (r >= rows || x >= shape.width) continue;
      const int32_t root = root_of(forest, r * kTile + lane);
      tile.parents[origin + r * shape.width + x] =
          are_set >> k & 1 ? origin + root / kTile * shape.width + tile.left + root % kTile : -1;
    }
    __syncthreads();
  }
}

// The links of a pixel that leave its tile.
template <class T>
__device__ __forceinline__ void unite_outward(const ComponentsPlan& plan, const ImageTile<T>& tile,
                                              int r, int c) {
  const Volumes& shape = plan.shape;
  if (r >= shape.height - tile.top || c >= shape.width - tile.left) return;
  const int32_t y = tile.top + r, x = tile.left + c;
  const int32_t start = (tile.z * shape.height + y) * shape.width, own = start + x;
  if (tile.image[own] == 0) return;
  if (c == 0 && x > 0 && tile.image[own - 1] == tile.image[own]) unite(tile.parents, own, own - 1);
  plan.each_neighbour_row(tile.z, y, [&](NeighbourRow at) {
    const int32_t shift = (at.dz * shape.height + at.dy) * shape.width;
    each_link(tile.image + start, tile.image + (start + shift), x, shape.width, at.slack,
              [&](int dx) {
                if (at.dz != 0 || r == 0 || unsigned(c + dx) >= kTile) {
                  unite(tile.parents, own, own + shift + dx);
                }
              });
  });
}

// In an image only the top row of a tile and its two sides have such links, and a warp takes each.
template <class T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    components_across_kernel(const __grid_constant__ UnionParams p) {
  const int lane = threadIdx.x % kWarp;
  const bool is_flat = p.plan.shape.depth == 1;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.tiles * (is_flat ? 3 : kTile);
       item += warp_item_stride()) {
    const int64_t job = is_flat ? item / 3 : item / kTile;
    const int part = is_flat ? item % 3 : item % kTile;
    const bool is_row = !is_flat || part == 0;
    if (!is_row && lane == 0) continue;  // the corners belong to the top row
    unite_outward(p.plan, ImageTile<T>(p, job), is_row ? part : lane,
                  is_row ? lane : (part - 1) * (kTile - 1));
  }
}

}  // namespace

void unite_neighbours(const ComponentsPlan& plan, int32_t* parents, cudaStream_t stream) {
  const Volumes& shape = plan.shape;
  const int64_t columns = ceil_div(shape.width, kTile), rows = ceil_div(shape.height, kTile);
  const UnionParams p{plan,
                      parents,
                      shape.batch * shape.depth * rows * columns,
                      Divider<int64_t>(columns),
                      Divider<int64_t>(rows),
                      Divider<int64_t>(shape.depth)};
  visit_element(plan.element_bytes, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      launch_blocks(components_within_kernel<T>, p.tiles, kBlockThreads, stream, p);
      launch_items(components_across_kernel<T>, p.tiles * (shape.depth == 1 ? 3 : kTile) * kWarp,
                   stream, p);
    }
  });
}

}  // namespace jaxops::cuda
