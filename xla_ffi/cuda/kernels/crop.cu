// Crop. A thread moves 16 bytes at a time, and loads them only if it keeps one of them.
#include "cuda/kernels.h"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

// With instances innermost, a thread takes the same columns of this many rows, so that it reads
// its windows once for all of them. Narrow elements have more windows in a pack. More rows would
// scatter a block's accesses over more rows of DRAM.
template <class T>
constexpr int kRowsPerThread = sizeof(T) < 4 ? 4 : 2;

template <class T, class Index>
struct CropParams {
  const T* masks;
  T* result;
  const Window* windows;
  Index items, count;
  Divider<Index> width, height;                    // planar
  Divider<Index> instances, row_packs, row_bands;  // interleaved
};

__device__ __forceinline__ Window load_window(const Window* window) {
  const auto corners = load_pack<4>(&window->x1, is_aligned(window));
  return {corners.lanes[0], corners.lanes[1], corners.lanes[2], corners.lanes[3]};
}

// Zeroes the lanes whose bit in `kept` is clear.
template <int lanes, class T>
__device__ __forceinline__ void keep_lanes(Pack<T, lanes>& pack, unsigned kept) {
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane)
    pack.lanes[lane] = kept >> lane & 1 ? pack.lanes[lane] : T{};
}

template <class T, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    crop_planar_kernel(const __grid_constant__ CropParams<T, Index> p) {
  constexpr int kLanes = kFullPack<T>;
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    const Index first = item * kLanes;
    const int count = int(lesser<Index>(kLanes, p.count - first));
    // One turn for each row that the pack touches: nearly always one.
    unsigned kept = 0;
#pragma unroll 1
    for (int lane = 0; lane < count;) {
      Index plane = first + lane;
      const int32_t x = p.width.split(plane), y = p.height.split(plane);
      const int32_t end = lesser<int32_t>(p.width.divisor, x + count - lane);
      const Window window = load_window(p.windows + plane).within({x, y, end, y + 1});
      if (!window.empty()) kept |= ((1u << (window.x2 - window.x1)) - 1) << (lane + window.x1 - x);
      lane += end - x;
    }
    Pack<T, kLanes> pack{};
    const T* from = p.masks + first;
    if (kept && count == kLanes) {
      pack = load_pack<kLanes>(from, is_aligned(from));
      keep_lanes(pack, kept);
    } else if (kept) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (kept >> lane & 1) pack.lanes[lane] = from[lane];
      }
    }
    store_up_to(p.result + first, pack, count);
  }
}

template <class T, class Index, int lanes>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    crop_interleaved_kernel(const __grid_constant__ CropParams<T, Index> p) {
  constexpr int kRows = kRowsPerThread<T>;
  const Index n = p.instances.divisor, row_length = p.row_packs.divisor * lanes;
  const bool aligned = is_aligned(p.masks) && is_aligned(p.result);
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index image = item;
    const Index column = p.row_packs.split(image) * lanes;
    const int32_t top = p.row_bands.split(image) * kRows;
    const int32_t bottom = lesser<int32_t>(top + kRows, p.height.divisor);
    Index x = column, instance = p.instances.split(x);

    unsigned kept[kRows] = {};
#pragma unroll 4
    for (int lane = 0; lane < lanes; ++lane) {
      const Window window = load_window(p.windows + image * n + instance);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        kept[r] |= unsigned(window.contains(int32_t(x), top + r)) << lane;
      }
      if (++instance == n) instance = 0, ++x;
    }

    // All loads are issued before the first store, which the compiler must assume they alias.
    const Index first = (image * p.height.divisor + top) * row_length + column;
    Pack<T, lanes> packs[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (kept[r] && top + r < bottom) {
        packs[r] = load_pack<lanes>(p.masks + first + r * row_length, lanes > 1 || aligned);
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      keep_lanes(packs[r], kept[r]);
      if (top + r < bottom)
        store_pack(p.result + first + r * row_length, packs[r], lanes > 1 || aligned);
    }
  }
}

template <class T, class Index>
void launch_crop(const CropPlan& plan, int64_t count, cudaStream_t stream) {
  const Scene& scene = plan.scene;
  CropParams<T, Index> p{};
  p.masks = static_cast<const T*>(plan.masks);
  p.result = static_cast<T*>(plan.result);
  p.windows = scene.windows;
  p.count = count;
  p.width = Divider<Index>(scene.width);
  p.height = Divider<Index>(scene.height);
  if (plan.layout == Layout::kNHW || scene.instances == 1) {
    p.items = ceil_div(count, kFullPack<T>);
    return launch_items(crop_planar_kernel<T, Index>, p.items, stream, p);
  }
  const int64_t row_length = scene.width * scene.instances;
  const bool packed = row_length % kFullPack<T> == 0 && is_aligned(p.masks) && is_aligned(p.result);
  p.instances = Divider<Index>(scene.instances);
  p.row_packs = Divider<Index>(packed ? row_length / kFullPack<T> : row_length);
  p.row_bands = Divider<Index>(ceil_div(scene.height, kRowsPerThread<T>));
  p.items = scene.batch * p.row_bands.divisor * p.row_packs.divisor;
  launch_items(packed ? crop_interleaved_kernel<T, Index, kFullPack<T>>
                      : crop_interleaved_kernel<T, Index, 1>,
               p.items, stream, p);
}

}  // namespace

void run(const CropPlan& plan, cudaStream_t stream) {
  const int64_t count = plan.scene.batch * plan.scene.instances * plan.scene.pixels();
  if (count == 0) return;
  visit_element(plan.element_bytes, [&](auto element) {
    visit_index(count, [&](auto index) {
      launch_crop<decltype(element), decltype(index)>(plan, count, stream);
    });
  });
}

}  // namespace jaxops::cuda
