// Pads and slices of any kind. Each thread stores 16 consecutive bytes of the result, whatever the
// row length, and loads them in one piece where they are consecutive in the source too.
#include "cuda/kernels.h"
#include "cuda/kernels/remap/by_element.cuh"
#include "cuda/support/device_map.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

template <class T, class Index>
struct RemapParams {
  const T *source, *fill;
  T* result;
  Index source_count, result_count;
  Mode mode;
  int outer_rank;
  Divider<Index> cell, rows_per_example;
  DeviceAxis<Index> inner, outer[kMaxAxes - 1];
};

template <class T, class Index>
struct Row {
  Index offset;  // in the source, or kFill
  Index start;   // on the inner axis
  T fill;
};

template <class T, class Index>
__device__ __forceinline__ Row<T, Index> locate_row(const RemapParams<T, Index>& p, Index row) {
  const Index example = p.rows_per_example.quotient(row);
  Row<T, Index> found{0, p.inner.map.start_of(example), p.fill ? p.fill[example] : T{}};
#pragma unroll 1
  for (int a = p.outer_rank - 1; a >= 0; --a) {
    const DeviceAxis<Index>& axis = p.outer[a];
    const Index position = axis.map.start_of(example) + axis.extent.split(row) * axis.map.step;
    const Index offset = axis.offset_at(p.mode, position);
    found.offset = offset == kFill || found.offset == kFill ? kFill : found.offset + offset;
  }
  return found;
}

template <class T, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    remap_kernel(const __grid_constant__ RemapParams<T, Index> p) {
  constexpr int kLanes = kFullPack<T>;
  const AxisMap<Index>& inner = p.inner.map;
  const Index packs = (p.result_count + kLanes - 1) / kLanes, cell = p.cell.divisor;
  for (Index item = first_item<Index>(); item < packs; item += item_stride<Index>()) {
    const Index first = item * kLanes;
    Index row_index = first;
    Index within = p.cell.split(row_index), column = p.inner.extent.split(row_index);
    Row<T, Index> row = locate_row(p, row_index);
    const Index position = row.start + column * inner.step;
    Index offset = p.inner.offset_at(p.mode, position);

    // How many cells from here on are consecutive in both arrays.
    const bool interior =
        inner.step == 1 && inner.dilation == 1 && position >= 0 && position < inner.source_size;
    const Index run =
        interior ? lesser(inner.source_size - position, inner.result_size - column) : 1;

    Pack<T, kLanes> pack;
    if (row.offset != kFill && offset != kFill && run * cell - within >= kLanes) {
      pack = load_run(p.source + row.offset + offset + within, p.source, p.source + p.source_count);
    } else {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const bool filled = row.offset == kFill || offset == kFill;
        pack.lanes[lane] = filled ? row.fill : p.source[row.offset + offset + within];
        if (lane + 1 == kLanes || first + lane + 1 >= p.result_count || ++within < cell) continue;
        within = 0;
        if (++column == inner.result_size) column = 0, row = locate_row(p, ++row_index);
        offset = p.inner.offset_at(p.mode, row.start + column * inner.step);
      }
    }
    store_up_to(p.result + first, pack, p.result_count - first);
  }
}

template <class T, class Index>
void launch_remap(const RemapPlan& plan, cudaStream_t stream) {
  const IndexMap& map = plan.map;
  RemapParams<T, Index> p{};
  p.source = static_cast<const T*>(plan.source);
  p.fill = static_cast<const T*>(plan.fill);
  p.result = static_cast<T*>(plan.result);
  p.source_count = map.source_count;
  p.result_count = map.result_count;
  p.mode = map.mode;
  p.outer_rank = map.axes.size() - 1;
  p.cell = Divider<Index>(map.cell);
  int64_t rows_per_example = 1;
  for (int a = 0; a <= p.outer_rank; ++a) {
    const int64_t extent = map.axes[a].result_size;
    (a < p.outer_rank ? p.outer[a] : p.inner) = to_device<Index>(map.axes[a], map.mode, extent);
    if (a >= map.example_rank && a < p.outer_rank) rows_per_example *= extent;
  }
  p.rows_per_example = Divider<Index>(rows_per_example);
  launch_items(remap_kernel<T, Index>, ceil_div(map.result_count, kFullPack<T>), stream, p);
}

}  // namespace

void run(const RemapPlan& plan, cudaStream_t stream) {
  if (plan.map.result_count == 0 || try_remap_by_element(plan, stream)) return;
  visit_element(plan.element_bytes, [&](auto element) {
    visit_index(largest_index(plan.map), [&](auto index) {
      launch_remap<decltype(element), decltype(index)>(plan, stream);
    });
  });
}

}  // namespace jaxops::cuda
