// The transpose of pooling, for feature maps. A block sums a small tile of one map, for a warp of
// packs. Each lane has one pack of all the tile's pixels. The boxes that reach the tile are dealt
// to the warps in turn, so a crowd of boxes is shared out, and the warps' sums are added in order.
#include "cuda/kernels/roi_align/channels.cuh"
#include "cuda/kernels/roi_align/map_tiles.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kSide = 4;

// Half a warp finds the weights of so many columns of bins, and the other half those of the rows.
constexpr int kBins = kWarp / 2;

// Bins whose loads are in flight together.
constexpr int kBatch = 4;

struct DeepParams {
  RoiPlan plan;
  MapTiles tiles;
};

// One warp's sums for a tile. The whole warp calls every method.
template <class T, int count>
struct TileSums {
  using Real = Sum<T>;

  const RoiPlan& plan;
  Window tile;
  int64_t channel;  // the first of this lane's pack

  Real sums[kSide][kSide][count] = {};

  // `reaching` has the columns and the rows.
  __device__ __forceinline__ void add_box(int64_t box, const Reaching (&reaching)[2]) {
    const int lane = threadIdx.x % kWarp, axis = lane / kBins;
    const int32_t low = axis ? tile.y1 : tile.x1, high = axis ? tile.y2 : tile.x2;
    const BinRange &across = reaching[0].bins, &down = reaching[1].bins;
    for (int32_t first_y = down.begin; first_y < down.end; first_y += kBins) {
      for (int32_t first_x = across.begin; first_x < across.end; first_x += kBins) {
        const int32_t bin = (axis ? first_y : first_x) + lane % kBins;
        Real weights[kSide] = {};
        bool reaches = false;
        if (bin < reaching[axis].bins.end) {
          const auto samples = reaching[axis].axis.template samples<Real>(bin);
          samples.for_each_tap(low, high, [&](int32_t pixel, Real weight) {
#pragma unroll
            for (int i = 0; i < kSide; ++i) weights[i] = pixel - low == i ? weight : weights[i];
            reaches = true;
          });
        }
        const int64_t first_bin = (box * plan.bin_rows + first_y) * plan.bin_columns + first_x;
        add_bins(static_cast<const T*>(plan.pooled) + first_bin * plan.channels + channel, weights,
                 __ballot_sync(kWholeWarp, reaches));
      }
    }
  }

  // `reaching` has the lanes whose bins have any weight. Terms of no weight are left out, so that
  // a NaN goes only where its bin reads.
  __device__ __forceinline__ void add_bins(const T* bins, const Real (&weights)[kSide],
                                           unsigned reaching) {
    const unsigned columns = reaching & ((1u << kBins) - 1);
    for (unsigned rows = columns ? reaching >> kBins : 0; rows; rows &= rows - 1) {
      const int row = __ffs(rows) - 1;
      Real line[kSide][count] = {};
      add_row(line, bins + int64_t(row) * plan.bin_columns * plan.channels, weights, columns);
#pragma unroll
      for (int y = 0; y < kSide; ++y) {
        const Real weight = from_lane(weights[y], kBins + row);
        if (weight == 0) continue;
#pragma unroll
        for (int x = 0; x < kSide; ++x) add_scaled(sums[y][x], weight, line[x]);
      }
    }
  }

  __device__ __forceinline__ void add_row(Real (&line)[kSide][count], const T* bins,
                                          const Real (&weights)[kSide], unsigned columns) const {
    const int last = 31 - __clz(columns);
#pragma unroll 1
    for (int first = __ffs(columns) - 1; first <= last; first += kBatch) {
      Real values[kBatch][count];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i <= last) load_channels(values[i], bins + (first + i) * plan.channels);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i > last) break;
#pragma unroll
        for (int x = 0; x < kSide; ++x) {
          const Real weight = from_lane(weights[x], first + i);
          if (weight != 0) add_scaled(line[x], weight, values[i]);
        }
      }
    }
  }

  __device__ __forceinline__ void store(Pack<Real, count> (&to)[kSide][kSide][kWarp]) const {
#pragma unroll
    for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
      const int y = pixel / kSide, x = pixel % kSide;
      Pack<Real, count> pack;
#pragma unroll
      for (int c = 0; c < count; ++c) pack.lanes[c] = sums[y][x][c];
      to[y][x][threadIdx.x % kWarp] = pack;
    }
  }

  __device__ __forceinline__ static void add_scaled(Real (&to)[count], Real weight,
                                                    const Real (&values)[count]) {
#pragma unroll
    for (int c = 0; c < count; ++c) to[c] += weight * values[c];
  }

  template <class Value>
  __device__ __forceinline__ static Value from_lane(Value value, int lane) {
    return __shfl_sync(kWholeWarp, value, lane);
  }
};

template <class T, int count>
__global__ void __launch_bounds__(kTileThreads, sizeof(T) == 8 ? 2 : 3)
    roi_align_transpose_deep_kernel(const __grid_constant__ DeepParams p) {
  using Real = Sum<T>;
  static_assert(kSide == kTileWarps, "at the end, each warp adds up one row of the tile");
  __shared__ HitList hits;
  __shared__ union {
    Reaching reaching[kTileThreads][2];
    Pack<Real, count> partial_sums[kTileWarps][kSide][kSide][kWarp];
  } shared;
  const RoiPlan& plan = p.plan;
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;

  p.tiles.for_each(plan, [&](const MapTile& job) {
    const RoiLevel& map = plan.levels[job.level];
    const Window tile = job.pixels;
    const int64_t channel = (job.part * kWarp + lane) * count;
    // A lane beyond the channels repeats the last pack, since its warp needs it for the weights.
    TileSums<T, count> own{plan, tile, lesser(channel, plan.channels - count)};
    int64_t dealt = 0;
    for (int64_t base = 0; base < plan.count; base += kTileThreads) {
      const int64_t first_box = job.first_box + base;
      const int found = hits.collect(job.reach_of<Real>(plan, first_box + thread));
      if (found == 0) continue;
#pragma unroll 1
      for (int i = thread; i < 2 * found; i += kTileThreads) {
        shared.reaching[i / 2][i % 2] =
            Reaching::of<Real>(plan, first_box + hits.threads[i / 2], map, i % 2, tile);
      }
      __syncthreads();
      for (int hit = (warp - dealt) & (kTileWarps - 1); hit < found; hit += kTileWarps) {
        own.add_box(first_box + hits.threads[hit], shared.reaching[hit]);
      }
      dealt += found;
    }

    const int busy_warps = int(lesser<int64_t>(dealt, kTileWarps));
    if (busy_warps > 0) {
      __syncthreads();
      if (warp < busy_warps) own.store(shared.partial_sums[warp]);
      __syncthreads();
    }
    const int32_t y = tile.y1 + warp;
    if (y >= tile.y2 || channel >= plan.channels) return;
    T* row = static_cast<T*>(map.data) + (job.map * map.height + y) * map.width * plan.channels +
             channel;
#pragma unroll 1
    for (int32_t x = tile.x1; x < tile.x2; ++x) {
      Real total[count] = {};
#pragma unroll 1
      for (int from = 0; from < busy_warps; ++from) {
        const Pack<Real, count> pack = shared.partial_sums[from][warp][x - tile.x1][lane];
#pragma unroll
        for (int c = 0; c < count; ++c) total[c] += pack.lanes[c];
      }
      store_channels(row + x * plan.channels, total);
    }
  });
}

template <class T, int count>
void launch_deep(const RoiPlan& plan, cudaStream_t stream) {
  const MapTiles tiles(plan, kSide, kSide, ceil_div(plan.channels / count, kWarp));
  launch_blocks(roi_align_transpose_deep_kernel<T, count>, tiles.count(plan), kTileThreads, stream,
                DeepParams{plan, tiles});
}

}  // namespace

void spread_deep_maps(const RoiPlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype, [&]<class T>(T) {
    can_pack<T, T>(plan) ? launch_deep<T, kChannelPack<Sum<T>>>(plan, stream)
                         : launch_deep<T, 1>(plan, stream);
  });
}

}  // namespace jaxops::cuda
