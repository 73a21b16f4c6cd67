// The fold of patches that are sorted into bins. A thread gathers a few sums of one cell, from the
// patches in the bins around it.
//
// Where the terms outnumber the sums, each sum has a thread. Otherwise the sums are filled with
// zeros and each term has one. It looks for the terms of the sum that its own goes to, and goes on
// only if its own is the first. So every sum has one writer, and the work follows the patches.
#include "cuda/kernels/fold/images.cuh"
#include "cuda/support/launch.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kLanes = 4;  // elements of a cell for a thread

// See `Bins`.
template <class Index>
struct BinnedAxis {
  Divider<Index> stride, size, width;  // in the source
  Index count, reach;
};

template <class T, class Index>
struct BinnedParams {
  FoldParams<T, Index> fold;
  const int32_t *examples, *offsets;
  int32_t example_count;
  int rank;
  BinnedAxis<Index> axes[kMaxBinnedAxes];

  bool by_term;
  Index items;
  Divider<Index> items_per_cell;
};

// The bins half a patch before and after an element of the sums, on each binned axis.
template <class Index>
struct NearBins {
  Index lowest;
  Index steps[kMaxBinnedAxes];  // from the bin before to the bin after, which may be the same

  template <class T>
  __device__ __forceinline__ NearBins(const BinnedParams<T, Index>& p, Index source, Index at)
      : lowest(source), steps{} {
#pragma unroll
    for (int b = 0; b < kMaxBinnedAxes; ++b) {
      if (b >= p.rank) continue;
      const BinnedAxis<Index>& axis = p.axes[b];
      Index rest = axis.stride.quotient(at);
      const Index element = axis.size.split(rest), size = axis.size.divisor;
      const auto bin_of = [&](Index position) {
        if (p.fold.mode == Mode::kCircular)
          position += position < 0 ? size : position >= size ? -size : 0;
        return lesser<Index>(axis.width.quotient(greater<Index>(position, 0)), axis.count - 1);
      };
      const Index before = bin_of(element - axis.reach);
      lowest = lowest * axis.count + before;
#pragma unroll
      for (int outer = 0; outer < b; ++outer) steps[outer] *= axis.count;
      steps[b] = bin_of(element + axis.reach) - before;
    }
  }

  // The bits of `corner` give a direction on each axis. kNone if a lower corner has the same bin.
  __device__ __forceinline__ Index at_corner(int corner) const {
    Index bin = lowest;
#pragma unroll
    for (int b = 0; b < kMaxBinnedAxes; ++b) {
      if (!(corner >> b & 1)) continue;
      if (steps[b] == 0) return kNone;
      bin += steps[b];
    }
    return bin;
  }
};

// The offset among the sums of the cell to which a cell of the terms is added, or kFill.
template <class T, class Index>
__device__ __forceinline__ Index destination(const BinnedParams<T, Index>& p, Index term_cell) {
  Index example = term_cell;
#pragma unroll 1
  for (int a = p.fold.rank - 1; a >= p.fold.example_rank; --a)
    p.fold.result_extents[a].split(example);
  Index offset = 0;
#pragma unroll 1
  for (int a = p.fold.rank - 1; a >= 0; --a) {
    const DeviceAxis<Index>& axis = p.fold.axes[a];
    const Index position =
        axis.map.start_of(example) + p.fold.result_extents[a].split(term_cell) * axis.map.step;
    const Index along = axis.offset_at(p.fold.mode, position);
    if (along == kFill) return kFill;
    offset += along;
  }
  return offset;
}

// Calls `visit` with each cell of the terms that is added to the cell at `offset`, in a fixed
// order, until it returns false.
template <class T, class Index, class Visit>
__device__ __forceinline__ void for_each_term(const BinnedParams<T, Index>& p, Index offset,
                                              Visit visit) {
  const FoldParams<T, Index>& fold = p.fold;
  const DeviceAxis<Index>& inner = fold.axes[fold.rank - 1];
  Index source = fold.cell.quotient(offset);
  const Index column = inner.extent.split(source), source_row = fold.rows_per_source.split(source);
  const NearBins<Index> near(p, source, offset);
#pragma unroll 1
  for (int corner = 0; corner < 1 << p.rank; ++corner) {
    const Index bin = near.at_corner(corner);
    if (bin == kNone) continue;
    const int32_t end = lesser(p.offsets[bin + 1], p.example_count);
#pragma unroll 1
    for (int32_t i = greater(p.offsets[bin], 0); i < end; ++i) {
      const Index example = clip(p.examples[i], 0, p.example_count - 1);
      const Index start = inner.map.start_of(example);
      const Index first = next_image<Index>(inner, fold.mode, start, column, 0);
      if (first == kNone) continue;
      const ImageRows<T, Index> rows{fold, example, source_row};
      bool more;
      for (Index row = rows.first(more); row != kNone; row = more ? rows.after(row) : kNone) {
        const Index row_start = (example * fold.rows_per_example + row) * inner.map.result_size;
#pragma unroll 1
        for (Index at = first; at != kNone;
             at = next_image<Index>(inner, fold.mode, start, column, at + 1)) {
          if (!visit(row_start + at)) return;
        }
      }
    }
  }
}

// A thread spends its time on indices, so it can afford to keep its sums in double.
template <class T, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    binned_fold_kernel(const __grid_constant__ BinnedParams<T, Index> p) {
  const Index cell = p.fold.cell.divisor;
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index own_cell = item;
    const Index within = p.items_per_cell.split(own_cell) * kLanes;
    const Index offset = p.by_term ? destination(p, own_cell) : own_cell * cell;
    if (offset == kFill) continue;

    double sums[kLanes] = {};
    bool is_writer = !p.by_term;
    for_each_term(p, offset, [&](Index term_cell) {
      is_writer |= term_cell == own_cell;
      const T* terms = p.fold.terms + term_cell * cell + within;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (is_writer && within + lane < cell) sums[lane] += Sum<T>(terms[lane]);
      }
      return is_writer;
    });
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (is_writer && within + lane < cell)
        p.fold.sums[offset + within + lane] = T(Sum<T>(sums[lane]));
    }
  }
}

template <class T, class Index>
void launch_binned_fold(const FoldPlan& plan, cudaStream_t stream) {
  const IndexMap& map = plan.map;
  BinnedParams<T, Index> p{};
  p.fold = fold_params<T, Index>(plan);
  p.examples = plan.bins.examples, p.offsets = plan.bins.offsets;
  p.example_count = 1;
  for (int a = 0; a < map.example_rank; ++a) p.example_count *= map.axes[a].result_size;
  for (const Bins::Axis& binned : plan.bins.axes) {
    const auto& axis = map.axes[binned.axis];
    p.axes[p.rank++] = {Divider<Index>(axis.source_stride), Divider<Index>(axis.source_size),
                        Divider<Index>(binned.width), Index(binned.count),
                        Index(axis.result_size / 2)};
  }
  p.by_term = map.result_count < map.source_count;
  p.items_per_cell = Divider<Index>(ceil_div(map.cell, kLanes));
  p.items = lesser(map.result_count, map.source_count) / map.cell * p.items_per_cell.divisor;
  if (p.by_term) zero_async(plan.sums, map.source_count * sizeof(T), stream);
  launch_items(binned_fold_kernel<T, Index>, p.items, stream, p);
}

}  // namespace

void fold_by_bins(const FoldPlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype, [&](auto element) {
    visit_index(largest_index(plan.map), [&](auto index) {
      launch_binned_fold<decltype(element), decltype(index)>(plan, stream);
    });
  });
}

}  // namespace jaxops::cuda
