// The transpose of a pad, as a gather: each thread owns a few consecutive sums and visits their
// terms in the order in which they lie in memory. A source element's "images" along an axis are
// the result indices that the forward map sends to it.
#include "cuda/kernels.h"
#include "cuda/support/device_map.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kNone = -1;

// See `Bins`.
template <class Index>
struct BinnedAxis {
  Divider<Index> stride, size, width;  // in the source
  Index count, reach;
};

template <class Index>
struct DeviceBins {
  const int32_t *examples, *offsets;
  int32_t example_count;
  int rank;
  BinnedAxis<Index> axes[kMaxBinnedAxes];
};

template <class T, class Index>
struct FoldParams {
  const T* terms;
  T* sums;
  Index term_count, sum_count;
  Mode mode;
  int example_rank, rank;
  Index sharers;           // examples that share each source
  Index rows_per_example;  // of the terms
  Divider<Index> cell, rows_per_source;
  DeviceAxis<Index> axes[kMaxAxes];
  Divider<Index> result_extents[kMaxAxes];
  DeviceBins<Index> bins;
};

// Whether elements `first` to `last` are too far from the ends for any padding to show them.
template <class Index>
__device__ __forceinline__ bool unrepeated(const AxisMap<Index>& axis, Mode mode, Index start,
                                           Index first, Index last) {
  const Index overhang = greater<Index>(-start, start + axis.result_size - axis.source_size);
  const Index margin = mode == Mode::kConstant || overhang <= 0 ? 0 : overhang + 1;
  return first >= margin && last < axis.source_size - margin;
}

// The first image of `element` at or after result index `from`, or kNone.
template <class Index>
__device__ __forceinline__ Index next_image(const DeviceAxis<Index>& axis, Mode mode, Index start,
                                            Index element, Index from) {
  const Index size = axis.map.source_size, index = element - axis.map.trim, here = start + from;
  if (index < 0 || index >= size) return kNone;
  Index position = index;
  if (!unrepeated(axis.map, mode, start, index, index)) {
    if (mode == Mode::kReplicate) {
      if (here < 0 ? index == 0 : here >= size && index == size - 1) position = here;
    } else {
      const Index period = axis.repeat.divisor, phase = axis.phase_of(here);
      const Index direct = index - phase, mirrored = mirror_phase(mode, index, period) - phase;
      position = here + lesser(direct < 0 ? direct + period : direct,
                               mirrored < 0 ? mirrored + period : mirrored);
    }
  }
  return position >= here && position - start < axis.map.result_size ? position - start : kNone;
}

// Steps through the term rows of one example that map to `source_row`, like an odometer whose
// digits are read back from the row number, so that no array of counters is needed.
template <class T, class Index>
struct ImageRows {
  const FoldParams<T, Index>& p;
  Index example, source_row;

  // `more` says whether another row may follow the first.
  __device__ __forceinline__ Index first(bool& more) const {
    Index row = 0, stride = 1, rest = source_row;
    more = false;
#pragma unroll 1
    for (int a = p.rank - 2; a >= p.example_rank; --a) {
      const DeviceAxis<Index>& axis = p.axes[a];
      const Index start = axis.map.start_of(example), element = axis.extent.split(rest);
      const Index image = next_image<Index>(axis, p.mode, start, element, 0);
      if (image == kNone) return kNone;
      more |=
          !unrepeated(axis.map, p.mode, start, element - axis.map.trim, element - axis.map.trim);
      row += image * stride;
      stride *= axis.map.result_size;
    }
    return row;
  }

  __device__ __forceinline__ Index after(Index row) const {
    Index rewound = 0, stride = 1, rest = source_row;
#pragma unroll 1
    for (int a = p.rank - 2; a >= p.example_rank; --a) {
      const DeviceAxis<Index>& axis = p.axes[a];
      const Index start = axis.map.start_of(example), element = axis.extent.split(rest);
      const Index at = p.result_extents[a].split(row);
      const Index image = next_image<Index>(axis, p.mode, start, element, at + 1);
      if (image != kNone) return (row * axis.map.result_size + image) * stride + rewound;
      rewound += next_image<Index>(axis, p.mode, start, element, 0) * stride;
      stride *= axis.map.result_size;
    }
    return kNone;
  }
};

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

// The bin half a patch from element `at` of the sums, in the directions that the bits of `corner`
// give. It is kNone if a lower corner gives the same bin.
template <class T, class Index>
__device__ __forceinline__ Index bin_at_corner(const FoldParams<T, Index>& p, Index source,
                                               Index at, int corner) {
  Index bin = source;
#pragma unroll 1
  for (int b = 0; b < p.bins.rank; ++b) {
    const BinnedAxis<Index>& axis = p.bins.axes[b];
    Index rest = axis.stride.quotient(at);
    const Index element = axis.size.split(rest), size = axis.size.divisor;
    const auto bin_of = [&](Index position) {
      if (p.mode == Mode::kCircular) position += position < 0 ? size : position >= size ? -size : 0;
      return lesser<Index>(axis.width.quotient(greater<Index>(position, 0)), axis.count - 1);
    };
    const Index below = bin_of(element - axis.reach), above = bin_of(element + axis.reach);
    if (corner >> b & 1 && below == above) return kNone;
    bin = bin * axis.count + (corner >> b & 1 ? above : below);
  }
  return bin;
}

// A thread with a single sum spends its time on indices, so it can afford to keep that in double.
template <class T, class Index, int lanes, bool binned>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    fold_kernel(const __grid_constant__ FoldParams<T, Index> p) {
  const DeviceAxis<Index>& inner = p.axes[p.rank - 1];
  const Index row_length = inner.map.result_size * p.cell.divisor;
  for (Index item = first_item<Index>(); item < p.sum_count / lanes; item += item_stride<Index>()) {
    Index source = item * lanes;
    const Index within = p.cell.split(source), column = inner.extent.split(source);
    const Index source_row = p.rows_per_source.split(source);
    std::conditional_t<lanes == 1, double, Sum<T>> sums[lanes] = {};
    const auto add_example = [&](Index example) {
      const Index start = inner.map.start_of(example);
      const ImageRows<T, Index> rows{p, example, source_row};
      bool more;
      for (Index row = rows.first(more); row != kNone; row = more ? rows.after(row) : kNone) {
        const T* terms = p.terms + (example * p.rows_per_example + row) * row_length;
        add_row(p, terms, start, column, within, sums);
      }
    };
    if constexpr (binned) {
      for (int corner = 0; corner < 1 << p.bins.rank; ++corner) {
        const Index bin = bin_at_corner(p, source, item, corner);
        if (bin == kNone) continue;
        const int32_t end = lesser(p.bins.offsets[bin + 1], p.bins.example_count);
        for (int32_t i = greater(p.bins.offsets[bin], 0); i < end; ++i) {
          add_example(clip(p.bins.examples[i], 0, p.bins.example_count - 1));
        }
      }
    } else {
      for (Index sharer = 0; sharer < p.sharers; ++sharer)
        add_example(example_of(p, source, sharer));
    }
    Pack<T, lanes> pack;
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) pack.lanes[lane] = T(Sum<T>(sums[lane]));
    store_pack(p.sums + item * lanes, pack);
  }
}

template <class Index>
DeviceBins<Index> device_bins(const FoldPlan& plan) {
  DeviceBins<Index> bins{plan.bins.examples, plan.bins.offsets, 1, 0, {}};
  for (int a = 0; a < plan.map.example_rank; ++a)
    bins.example_count *= plan.map.axes[a].result_size;
  for (const Bins::Axis& binned : plan.bins.axes) {
    const auto& axis = plan.map.axes[binned.axis];
    bins.axes[bins.rank++] = {Divider<Index>(axis.source_stride), Divider<Index>(axis.source_size),
                              Divider<Index>(binned.width), Index(binned.count),
                              Index(axis.result_size / 2)};
  }
  return bins;
}

template <class T, class Index>
void launch_fold(const FoldPlan& plan, cudaStream_t stream) {
  const IndexMap& map = plan.map;
  FoldParams<T, Index> p{};
  p.terms = static_cast<const T*>(plan.terms);
  p.sums = static_cast<T*>(plan.sums);
  p.term_count = map.result_count;
  p.sum_count = map.source_count;
  p.mode = map.mode;
  p.example_rank = map.example_rank;
  p.rank = map.axes.size();
  p.sharers = plan.sharers();
  p.rows_per_example = 1;
  int64_t rows_per_source = 1;
  for (int a = 0; a < p.rank; ++a) {
    const auto& axis = map.axes[a];
    p.axes[a] = to_device<Index>(axis, map.mode, axis.untrimmed_size);
    p.result_extents[a] = Divider<Index>(axis.result_size);
    if (a < map.example_rank || a == p.rank - 1) continue;
    p.rows_per_example *= axis.result_size;
    rows_per_source *= axis.untrimmed_size;
  }
  p.cell = Divider<Index>(map.cell);
  p.rows_per_source = Divider<Index>(rows_per_source);
  constexpr int lanes = kFullPack<T>;
  if (plan.bins.offsets) {
    p.bins = device_bins<Index>(plan);
    launch_items(fold_kernel<T, Index, 1, true>, map.source_count, stream, p);
  } else if (map.axes.back().untrimmed_size * map.cell % lanes == 0 && is_aligned(plan.sums) &&
             plan.sharers() * plan.repeats() <= kMaxFloatTerms) {
    launch_items(fold_kernel<T, Index, lanes, false>, map.source_count / lanes, stream, p);
  } else {
    launch_items(fold_kernel<T, Index, 1, false>, map.source_count, stream, p);
  }
}

}  // namespace

void run(const FoldPlan& plan, cudaStream_t stream) {
  if (plan.map.source_count == 0 || plan.map.result_count == 0) {
    return zero_async(plan.sums, plan.map.source_count * element_bytes(plan.dtype), stream);
  }
  visit_float(plan.dtype, [&](auto element) {
    visit_index(largest_index(plan.map),
                [&](auto index) { launch_fold<decltype(element), decltype(index)>(plan, stream); });
  });
}

}  // namespace jaxops::cuda
