// Pooling. A block takes a patch of one box: some rows and columns of its bins, and some packs.
// Where its samples lie is worked out once for the block, since that needs doubles.
#include "cuda/kernels.h"
#include "cuda/kernels/roi_align/channels.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kPatchSide = kWarp, kPatchPacks = 64;

// A thread takes several items only where that leaves this many blocks.
constexpr int64_t kEnoughBlocks = 1024;

struct PoolParams {
  RoiPlan plan;
  int64_t patches, packs;
  Divider<int32_t> patch_packs, patch_columns;
  int32_t patch_rows;
  Divider<int64_t> along_packs, along_columns, along_rows, boxes;
};

// The taps of a bin that has few, as any with two samples does. Finding a tap takes about fifty
// instructions, and only with a table can a thread have several loads in flight.
template <class Real>
struct FewTaps {
  static constexpr int kMost = 4;
  int32_t count, pixels[kMost];  // those past `count` are still on the map
  Real weights[kMost];

  __device__ bool is_whole() const { return count > 0 && count <= kMost; }

  __device__ void fill(const BinSamples<Real>& samples, int32_t size) {
    int32_t found = 0;
    *this = {};
    if (samples.count <= kMost) {
      samples.for_each_tap(0, size, [&](int32_t pixel, Real weight) {
        for (int i = found; i < kMost; ++i) pixels[i] = pixel, weights[i] = weight;
        ++found;
      });
    }
    count = found;
  }

  template <int channels, class T>
  __device__ __forceinline__ void add(Real (&sums)[channels], const T* line, int64_t pitch) const {
    Real values[kMost][channels];
#pragma unroll
    for (int i = 0; i < kMost; ++i) load_channels(values[i], line + pixels[i] * pitch);
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
#pragma unroll
      for (int c = 0; c < channels; ++c) {
        // Not a weight of zero, which would turn an infinity into a NaN.
        sums[c] = i < count ? sums[c] + weights[i] * values[i][c] : sums[c];
      }
    }
  }
};

template <class T, class Pooled, int count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    roi_align_kernel(const __grid_constant__ PoolParams params) {
  using Real = Sum<Pooled>;
  __shared__ BinSamples<Real> samples[2][kPatchSide];
  __shared__ FewTaps<Real> column_taps[kPatchSide];
  const RoiPlan& plan = params.plan;
  const int32_t items =
      params.patch_rows * params.patch_columns.divisor * params.patch_packs.divisor;

  for (int64_t patch = blockIdx.x; patch < params.patches; patch += gridDim.x) {
    int64_t box = patch;
    const int64_t first_pack = params.along_packs.split(box) * params.patch_packs.divisor;
    const auto left = int32_t(params.along_columns.split(box)) * params.patch_columns.divisor;
    const auto top = int32_t(params.along_rows.split(box)) * params.patch_rows;
    const int level = plan.level_of<Real>(box);
    const RoiLevel& map = plan.levels[greater(level, 0)];
    __syncthreads();
    if (threadIdx.x < 2 * kPatchSide) {
      const int axis = threadIdx.x / kPatchSide, place = threadIdx.x % kPatchSide;
      samples[axis][place] = level < 0 ? BinSamples<Real>{}
                                       : plan.axis_of<Real>(box, map, axis)
                                             .template samples<Real>((axis ? top : left) + place);
      if (axis == 0) column_taps[place].fill(samples[0][place], map.width);
    }
    __syncthreads();

    const int64_t pitch = map.width * plan.channels;
    const int64_t own =
        level < 0 ? 0 : params.boxes.quotient(box) * plan.stack + plan.place_in_stack(box);
    const T* image = static_cast<const T*>(map.data) + own * map.height * pitch;
    Pooled* pooled = static_cast<Pooled*>(plan.pooled) + box * plan.pooled_per_box();
    for (int32_t item = threadIdx.x; item < items; item += kBlockThreads) {
      int32_t row = item;
      const int64_t pack = first_pack + params.patch_packs.split(row);
      const int32_t column = params.patch_columns.split(row);
      if (pack >= params.packs || left + column >= plan.bin_columns || top + row >= plan.bin_rows) {
        continue;
      }
      const BinSamples<Real> down = samples[1][row];
      const FewTaps<Real> few = column_taps[column];
      Real sums[count] = {};
      down.for_each_tap(0, map.height, [&](int32_t y, Real y_weight) {
        const T* line = image + y * pitch + pack * count;
        Real line_sums[count] = {};
        if (few.is_whole()) {
          few.add(line_sums, line, plan.channels);
        } else {
          samples[0][column].for_each_tap(0, map.width, [&](int32_t x, Real x_weight) {
            add_channels(line_sums, x_weight, line + x * plan.channels);
          });
        }
#pragma unroll
        for (int c = 0; c < count; ++c) sums[c] += y_weight * line_sums[c];
      });
      const int64_t bin = int64_t(top + row) * plan.bin_columns + left + column;
      store_channels(pooled + bin * plan.channels + pack * count, sums);
    }
  }
}

// The size of each of the fewest equal parts of `total` that are at most `most`.
int64_t even_part(int64_t total, int64_t most) { return ceil_div(total, ceil_div(total, most)); }

template <class T, class Pooled, int count>
void launch_pooling(const RoiPlan& plan, cudaStream_t stream) {
  const int64_t all_packs = plan.channels / count, packs = even_part(all_packs, kPatchPacks);
  const int64_t all_items = plan.batch * plan.count * plan.pooled_per_box() / count;
  const int64_t items =
      clip<int64_t>(all_items / (kEnoughBlocks * kBlockThreads), 1, 4) * kBlockThreads;
  const int64_t columns = even_part(plan.bin_columns, lesser<int64_t>(kPatchSide, items / packs));
  const int64_t rows =
      even_part(plan.bin_rows, lesser<int64_t>(kPatchSide, items / (packs * columns)));
  const int64_t along[] = {ceil_div(all_packs, packs), ceil_div(plan.bin_columns, columns),
                           ceil_div(plan.bin_rows, rows)};
  const PoolParams params{plan,
                          plan.batch * plan.count * along[0] * along[1] * along[2],
                          all_packs,
                          Divider<int32_t>(packs),
                          Divider<int32_t>(columns),
                          int32_t(rows),
                          Divider<int64_t>(along[0]),
                          Divider<int64_t>(along[1]),
                          Divider<int64_t>(along[2]),
                          Divider<int64_t>(plan.count)};
  launch_blocks(roi_align_kernel<T, Pooled, count>, params.patches, kBlockThreads, stream, params);
}

}  // namespace

void run(const RoiAlignPlan& plan, cudaStream_t stream) {
  if (plan.batch * plan.count == 0) return;
  visit_pixel_types(plan.dtype, [&]<class T, class Pooled>(T, Pooled) {
    if (plan.channels == 3) return launch_pooling<T, Pooled, 3>(plan, stream);
    can_pack<T, Pooled>(plan) ? launch_pooling<T, Pooled, kChannelPack<Sum<Pooled>>>(plan, stream)
                              : launch_pooling<T, Pooled, 1>(plan, stream);
  });
}

}  // namespace jaxops::cuda
