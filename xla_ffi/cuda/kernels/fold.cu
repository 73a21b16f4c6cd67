// The transpose of a pad, as a gather: each thread owns a few consecutive sums and visits their
// terms in the order in which they lie in memory.
#include "cuda/kernels.h"
#include "cuda/kernels/fold/images.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

// The flat example index of the `sharer`-th example that reads source example `source`.
template <class T, class Index>
__device__ __forceinline__ Index example_of(const FoldParams<T, Index>& p, Index source,
                                            Index sharer) {
  Index example = 0, stride = 1;
#pragma unroll 1
  for (int a = p.example_rank - 1; a >= 0; --a) {
    const DeviceAxis<Index>& axis = p.axes[a];
    example +=
        (axis.map.step ? axis.extent.split(source) : p.result_extents[a].split(sharer)) * stride;
    stride *= axis.map.result_size;
  }
  return example;
}

// Adds one row of terms to the sums that start at element `within` of cell `column`.
template <int lanes, class T, class Index, class Real>
__device__ __forceinline__ void add_row(const FoldParams<T, Index>& p, const T* row, Index start,
                                        Index column, Index within, Real (&sums)[lanes]) {
  const DeviceAxis<Index>& axis = p.axes[p.rank - 1];
  const Index cell = p.cell.divisor, first = column - axis.map.trim;
  const Index last = first + p.cell.quotient(within + lanes - 1);
  if constexpr (lanes > 1) {
    if (unrepeated(axis.map, p.mode, start, first, last) && first >= start &&
        last - start < axis.map.result_size) {
      const auto pack =
          load_run(row + (first - start) * cell + within, p.terms, p.terms + p.term_count);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) sums[lane] += Sum<T>(pack.lanes[lane]);
      return;
    }
  }
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) {
#pragma unroll 1
    for (Index at = 0; (at = next_image(axis, p.mode, start, column, at)) != kNone; ++at) {
      sums[lane] += Sum<T>(row[at * cell + within]);
    }
    if (++within == cell) within = 0, ++column;
  }
}

// A thread with a single sum spends its time on indices, so it can afford to keep that in double.
template <class T, class Index, int lanes>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    fold_kernel(const __grid_constant__ FoldParams<T, Index> p) {
  const DeviceAxis<Index>& inner = p.axes[p.rank - 1];
  const Index row_length = inner.map.result_size * p.cell.divisor;
  for (Index item = first_item<Index>(); item < p.sum_count / lanes; item += item_stride<Index>()) {
    Index source = item * lanes;
    const Index within = p.cell.split(source), column = inner.extent.split(source);
    const Index source_row = p.rows_per_source.split(source);
    std::conditional_t<lanes == 1, double, Sum<T>> sums[lanes] = {};
    for (Index sharer = 0; sharer < p.sharers; ++sharer) {
      const Index example = example_of(p, source, sharer);
      const Index start = inner.map.start_of(example);
      const ImageRows<T, Index> rows{p, example, source_row};
      bool more;
      for (Index row = rows.first(more); row != kNone; row = more ? rows.after(row) : kNone) {
        const T* terms = p.terms + (example * p.rows_per_example + row) * row_length;
        add_row(p, terms, start, column, within, sums);
      }
    }
    Pack<T, lanes> pack;
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) pack.lanes[lane] = T(Sum<T>(sums[lane]));
    store_pack(p.sums + item * lanes, pack);
  }
}

template <class T, class Index>
void launch_fold(const FoldPlan& plan, cudaStream_t stream) {
  const IndexMap& map = plan.map;
  const auto p = fold_params<T, Index>(plan);
  constexpr int lanes = kFullPack<T>;
  if (map.axes.back().untrimmed_size * map.cell % lanes == 0 && is_aligned(plan.sums) &&
      plan.sharers() * plan.repeats() <= kMaxFloatTerms) {
    launch_items(fold_kernel<T, Index, lanes>, map.source_count / lanes, stream, p);
  } else {
    launch_items(fold_kernel<T, Index, 1>, map.source_count, stream, p);
  }
}

}  // namespace

void run(const FoldPlan& plan, cudaStream_t stream) {
  if (plan.map.source_count == 0 || plan.map.result_count == 0) {
    return zero_async(plan.sums, plan.map.source_count * element_bytes(plan.dtype), stream);
  }
  if (plan.bins.offsets) return fold_by_bins(plan, stream);
  visit_float(plan.dtype, [&](auto element) {
    visit_index(largest_index(plan.map),
                [&](auto index) { launch_fold<decltype(element), decltype(index)>(plan, stream); });
  });
}

}  // namespace jaxops::cuda
