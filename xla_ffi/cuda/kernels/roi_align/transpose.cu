// The transpose of pooling, for few channels, as masks and images have. A block sums a tile of one
// map, for all its packs. A thread has one pack of kSpan pixels of a row, so the fewer the packs,
// the larger the tile. The boxes that reach the tile are added in order, kBins rows and columns of
// bins at a time.
#include "cuda/kernels.h"
#include "cuda/kernels/roi_align/channels.cuh"
#include "cuda/kernels/roi_align/map_tiles.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kSpan = 8, kTileSide = 32, kBins = kWarp / 2;

// From so many on, enough lanes are busy in a kernel that gives each a pack.
constexpr int kManyPacks = 8;

struct SpreadParams {
  RoiPlan plan;
  MapTiles tiles;
  int64_t packs;
  int pack_bits, span_bits;  // a block is 2^pack_bits packs by 2^span_bits spans by `tiles.rows`
};

template <class T, int count>
__global__ void __launch_bounds__(kTileThreads, 3)
    roi_align_transpose_kernel(const __grid_constant__ SpreadParams params) {
  using Real = Sum<T>;
  __shared__ HitList hits;
  __shared__ struct {
    Reaching along[2][kTileThreads];
  } table;
  auto& reaching = table.along;
  __shared__ Real weights[2][kBins][kTileSide + 1];  // padded, for the warp that writes it
  const RoiPlan& plan = params.plan;
  const int thread = threadIdx.x, span = thread >> params.pack_bits;
  const int column = (span & ((1 << params.span_bits) - 1)) * kSpan, row = span >> params.span_bits;
  const int32_t columns = params.tiles.columns, rows = params.tiles.rows;
  const int pack = thread & ((1 << params.pack_bits) - 1);

  params.tiles.for_each(plan, [&](const MapTile& tile) {
    const RoiLevel& map = plan.levels[tile.level];
    const Window bounds = tile.pixels;
    const int32_t left = bounds.x1, top = bounds.y1;
    const bool is_used = pack < params.packs && top + row < map.height && left + column < map.width;

    Real sums[kSpan][count] = {};
    for (int64_t base = 0; base < plan.count; base += kTileThreads) {
      const int64_t first_box = tile.first_box + base;
      const int found = hits.collect(tile.reach_of<Real>(plan, first_box + thread));
      for (int i = thread; i < 2 * found; i += kTileThreads) {
        reaching[i % 2][i / 2] =
            Reaching::of<Real>(plan, first_box + hits.threads[i / 2], map, i % 2, bounds);
      }
      __syncthreads();

      for (int hit = 0; hit < found; ++hit) {
        const BinRange across = reaching[0][hit].bins, down = reaching[1][hit].bins;
        const T* pooled = static_cast<const T*>(plan.pooled) +
                          (first_box + hits.threads[hit]) * plan.pooled_per_box();
        for (int32_t first_y = down.begin; first_y < down.end; first_y += kBins) {
          for (int32_t first_x = across.begin; first_x < across.end; first_x += kBins) {
            if (thread < 2 * kBins) {
              const int axis = thread / kBins;
              const int32_t bin = (axis ? first_y : first_x) + thread % kBins;
              const int32_t low = axis ? bounds.y1 : bounds.x1;
              Real* line = weights[axis][thread % kBins];
              for (int i = 0; i < (axis ? rows : columns); ++i) line[i] = 0;
              if (bin < (axis ? down.end : across.end)) {
                reaching[axis][hit].axis.template samples<Real>(bin).for_each_tap(
                    low, axis ? bounds.y2 : bounds.x2,
                    [&](int32_t pixel, Real weight) { line[pixel - low] = weight; });
              }
            }
            __syncthreads();

            // Terms of no weight are left out, so that a NaN goes only where its bin reads.
            unsigned bin_rows = 0;
            for (int y = 0; is_used && y < lesser(kBins, down.end - first_y); ++y) {
              bin_rows |= unsigned(weights[1][y][row] != 0) << y;
            }
            for (int x = 0; bin_rows && x < lesser(kBins, across.end - first_x); ++x) {
              Real x_weights[kSpan], any = 0;
#pragma unroll
              for (int i = 0; i < kSpan; ++i) any += x_weights[i] = weights[0][x][column + i];
              if (any == 0) continue;
              Real term[count] = {};
              for (unsigned rest = bin_rows; rest; rest &= rest - 1) {
                const int y = __popc((rest - 1) & ~rest);
                const int64_t bin = int64_t(first_y + y) * plan.bin_columns + first_x + x;
                add_channels(term, weights[1][y][row], pooled + bin * plan.channels + pack * count);
              }
#pragma unroll
              for (int i = 0; i < kSpan; ++i) {
#pragma unroll
                for (int c = 0; c < count; ++c) {
                  if (x_weights[i] != 0) sums[i][c] += x_weights[i] * term[c];
                }
              }
            }
            __syncthreads();
          }
        }
      }
    }

    const int64_t pixel = (tile.map * map.height + top + row) * map.width + left + column;
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      if (is_used && left + column + i < map.width) {
        store_channels(static_cast<T*>(map.data) + (pixel + i) * plan.channels + pack * count,
                       sums[i]);
      }
    }
  });
}

template <class T, int count>
void launch_spreading(const RoiPlan& plan, cudaStream_t stream) {
  const int64_t packs = plan.channels / count;
  if (packs >= kManyPacks) return spread_deep_maps(plan, stream);
  const int pack_bits = std::bit_width(uint64_t(packs - 1)), spans = kTileThreads >> pack_bits;
  const int32_t rows = lesser(spans, kTileSide);
  const int span_bits = std::bit_width(unsigned(spans / rows - 1));
  const MapTiles tiles(plan, kSpan << span_bits, rows, 1);
  launch_blocks(roi_align_transpose_kernel<T, count>, tiles.count(plan), kTileThreads, stream,
                SpreadParams{plan, tiles, packs, pack_bits, span_bits});
}

}  // namespace

void run(const RoiTransposePlan& plan, cudaStream_t stream) {
  if (plan.channels == 0) return;
  visit_float(plan.dtype, [&]<class T>(T) {
    can_pack<T, T>(plan) ? launch_spreading<T, kChannelPack<Sum<T>>>(plan, stream)
                         : launch_spreading<T, 1>(plan, stream);
  });
}

}  // namespace jaxops::cuda
