// The transpose of pooling, as a gather. A thread sums one pack of a tile of 2 by 2 pixels, over
// the boxes that the table says reach it. Where a map has many boxes, they are dealt out among four
// such threads, one in each warp of a block, and each of those then finishes one of the pixels.
#include "cuda/kernels.h"
#include "cuda/kernels/roi_align/channels.cuh"
#include "cuda/kernels/roi_align/table.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/stream_memory.h"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kThreads = kMostDealers * kWarp;
static_assert(kMostDealers == kTilePixels);

// A thread holds the weights of so many columns of bins, and has a load in flight for each. That is
// usually all that read a strip.
constexpr int kColumns = 3;

// Items are numbered by level, map, row and column of tiles, and pack.
template <class T, class Index>
struct GatherParams {
  using Real = Sum<T>;

  const T* pooled;
  Real* carried;           // [items, kTilePixels, pack]
  bool is_first, is_last;  // of the chunks
  BoxTable<Real> table;
  Index items, count, channels, bin_rows, bin_columns;
  Divider<Index> packs, stack;
  int last_level;
  struct {
    T* data;
    int32_t height, width;
    Index first_item;
    Divider<Index> across, down;
  } levels[kMaxLevels];
};

template <class Index>
struct TilePack {
  int level;
  Index channel, image, place_in_stack;
  Index map;            // of its level, counted through the batch
  int32_t column, row;  // in strips

  template <class T>
  __device__ __forceinline__ TilePack(const GatherParams<T, Index>& p, Index item, int pack_size)
      : level(p.last_level) {
    while (item < p.levels[level].first_item) --level;
    map = item - p.levels[level].first_item;
    channel = p.packs.split(map) * pack_size;
    column = int32_t(p.levels[level].across.split(map));
    row = int32_t(p.levels[level].down.split(map));
    image = map;
    place_in_stack = p.stack.split(image);
    image = held(image);
  }
};

__device__ __forceinline__ StripReach load_reach(const StripReach* from) {
  return load_pack<1>(from, true).lanes[0];
}

// Terms of no weight are left out, so that a NaN goes only where its bin reads.
template <class Real, int count>
__device__ __forceinline__ void add_unless_zero(Real (&sums)[count], Real weight,
                                                const Real (&values)[count]) {
#pragma unroll
  for (int c = 0; c < count; ++c) sums[c] = weight != 0 ? sums[c] + weight * values[c] : sums[c];
}

// `box` counts within the chunk.
template <class T, class Index, int count>
__device__ __forceinline__ void add_box(Sum<T> (&sums)[kTilePixels][count],
                                        const GatherParams<T, Index>& p,
                                        const TilePack<Index>& tile, Index box) {
  using Real = Sum<T>;
  using Offset = std::make_unsigned_t<Index>;
  const BoxTable<Real>& table = p.table;
  const Offset entry = tile.image * Index(table.boxes) + box, strips = entry * table.strips;
  const StripReach across = load_reach(table.reaches + Offset(strips + tile.column));
  const StripReach down =
      load_reach(table.reaches + Offset(strips + table.column_strips + tile.row));
  const auto load_weights = [&](Real(&weights)[kStrip], const StripReach& reach, int32_t bin) {
    const Offset slot = entry * table.slots + reach.slot + table.bin_stride * bin;
    load_channels(weights, table.weights + size_t(slot) * kStrip);
  };
  const Offset first_row =
      (tile.image * p.count + Index(table.first_box) + box) * p.bin_rows + down.first_bin;

#pragma unroll 1
  for (int32_t x = 0; x < across.bins; x += kColumns) {
    Real x_weights[kColumns][kStrip] = {};
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (x + i < across.bins) load_weights(x_weights[i], across, x + i);
    }
    Offset offset = (first_row * p.bin_columns + across.first_bin + x) * p.channels + tile.channel;
#pragma unroll 1
    for (int32_t y = 0; y < down.bins; ++y, offset += p.bin_columns * p.channels) {
      Real y_weights[kStrip], values[kColumns][count] = {};
      load_weights(y_weights, down, y);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (x + i < across.bins)
          load_channels(values[i], p.pooled + Offset(offset + i * p.channels));
      }
#pragma unroll
      for (int column = 0; column < kStrip; ++column) {
        Real of_row[count] = {};
#pragma unroll
        for (int i = 0; i < kColumns; ++i) add_unless_zero(of_row, x_weights[i][column], values[i]);
#pragma unroll
        for (int row = 0; row < kStrip; ++row) {
          add_unless_zero(sums[row * kStrip + column], y_weights[row], of_row);
        }
      }
    }
  }
}

// Adds the earlier chunks' sum to that of a pixel, and stores it for the next chunk or as the
// result.
template <class T, class Index, int count>
__device__ __forceinline__ void finish_pixel(Sum<T> (&sums)[count], const GatherParams<T, Index>& p,
                                             const TilePack<Index>& tile, Index item, int pixel) {
  const auto& level = p.levels[tile.level];
  const int32_t x = tile.column * kStrip + pixel % kStrip, y = tile.row * kStrip + pixel / kStrip;
  if (x >= level.width || y >= level.height) return;
  if (!p.is_first || !p.is_last) {
    Sum<T>* carried = p.carried + (size_t(item) * kTilePixels + pixel) * count;
#pragma unroll
    for (int c = 0; c < count; ++c) sums[c] += p.is_first ? 0 : carried[c];
    if (!p.is_last) return store_channels(carried, sums);
  }
  const Index place = (tile.map * level.height + y) * level.width + x;
  store_channels(level.data + (place * p.channels + tile.channel), sums);
}

template <class T, class Index, int count>
__global__ void __launch_bounds__(kThreads, sizeof(Sum<T>) == 4 && sizeof(Index) == 4 ? 8 : 4)
    roi_align_transpose_kernel(const __grid_constant__ GatherParams<T, Index> p) {
  using Real = Sum<T>;
  __shared__ Pack<Real, count> shares[kMostDealers][kTilePixels][kWarp];
  const BoxTable<Real>& table = p.table;
  const int dealers = 1 << table.dealer_bits, block_items = kThreads >> table.dealer_bits;
  const int own = threadIdx.x & (block_items - 1), dealer = dealers > 1 ? threadIdx.x / kWarp : 0;

#pragma unroll 1
  for (Index first = Index(blockIdx.x) * block_items; first < p.items;
       first += Index(gridDim.x) * block_items) {
    // The last come first: a pyramid's coarse levels are last, and their tiles meet the most boxes.
    const Index item = p.items - 1 - first - own;
    const TilePack<Index> tile(p, greater<Index>(item, 0), count);
    const Index map_row = table.strips + tile.level * p.stack.divisor + tile.place_in_stack;

    Real sums[kTilePixels][count] = {};
#pragma unroll 1
    for (Index word = dealer; item >= 0 && word < Index(table.words); word += dealers) {
      const Index row = (tile.image * Index(table.words) + word) * Index(table.hit_rows);
      unsigned hits = __ldg(table.hits + (row + map_row)) &
                      __ldg(table.hits + (row + tile.column)) &
                      __ldg(table.hits + (row + table.column_strips + tile.row));
      for (; hits; hits &= hits - 1) add_box(sums, p, tile, table.box_of(word, __ffs(hits) - 1));
    }

    if (dealers == 1) {
#pragma unroll
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        if (item >= 0) finish_pixel(sums[pixel], p, tile, item, pixel);
      }
      continue;
    }
    if (first != Index(blockIdx.x) * block_items) __syncthreads();
#pragma unroll
    for (int pixel = 0; pixel < kTilePixels; ++pixel) {
      Pack<Real, count> share;
      memcpy(&share, sums[pixel], sizeof share);
      shares[dealer][pixel][own] = share;
    }
    __syncthreads();
    Real total[count] = {};
#pragma unroll
    for (const auto& of_dealer : shares) {
      const Pack<Real, count> share = of_dealer[dealer][own];
#pragma unroll
      for (int c = 0; c < count; ++c) total[c] += share.lanes[c];
    }
    if (item >= 0) finish_pixel(total, p, tile, item, dealer);
  }
}

template <class T, class Index, int count>
void gather(const RoiTransposePlan& plan, const Workspace& workspace, cudaStream_t stream) {
  GatherParams<T, Index> p{};
  p.pooled = static_cast<const T*>(plan.pooled);
  p.carried = workspace.part<Sum<T>>(plan.layout().carried);
  p.count = Index(plan.count), p.channels = Index(plan.channels);
  p.bin_rows = plan.bin_rows, p.bin_columns = plan.bin_columns;
  p.packs = Divider<Index>(plan.channels / count), p.stack = Divider<Index>(plan.stack);
  p.last_level = plan.level_count - 1;
  for (int i = 0; i < plan.level_count; ++i) {
    const RoiLevel& map = plan.levels[i];
    const int64_t across = ceil_div(map.width, kStrip), down = ceil_div(map.height, kStrip);
    p.levels[i] = {static_cast<T*>(map.data), map.height,          map.width, p.items,
                   Divider<Index>(across),    Divider<Index>(down)};
    p.items += Index(across * down * plan.stack * plan.batch * p.packs.divisor);
  }
  // With no boxes, one chunk still writes the zeros.
  for (int64_t first_box = 0; !p.is_last; first_box += plan.chunk) {
    p.table = tabulate_boxes<Sum<T>>(plan, workspace, first_box, stream);
    p.is_first = first_box == 0, p.is_last = first_box + plan.chunk >= plan.count;
    launch_blocks(roi_align_transpose_kernel<T, Index, count>,
                  ceil_div(p.items, kThreads >> p.table.dealer_bits), kThreads, stream, p);
  }
}

}  // namespace

void run(const RoiTransposePlan& plan, cudaStream_t stream) {
  const ExactSize sums = plan.table_shape().tile_sums;
  if (plan.batch == 0 || sums == 0) return;
  const HeldWorkspace workspace(plan.workspace, stream);
  // No part of the workspace has elements of less than four bytes.
  const int64_t largest =
      plan.batch * std::max({int64_t(sums), plan.count * plan.pooled_per_box(),
                             int64_t(plan.layout().parts.lines) * (kLineBytes / 4)});
  visit_float(plan.dtype, [&]<class T>(T) {
    visit_index(largest, [&]<class Index>(Index) {
      can_pack<T, T>(plan) ? gather<T, Index, kChannelPack<Sum<T>>>(plan, workspace, stream)
                           : gather<T, Index, 1>(plan, workspace, stream);
    });
  });
}

}  // namespace jaxops::cuda
