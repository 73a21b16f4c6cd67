// The index map of a fold, read backwards. A source element's "images" along an axis are the result
// indices that the forward map sends to it.
#pragma once

#include "cuda/support/device_map.cuh"
#include "plans/fold.h"

namespace jaxops::cuda {

constexpr int kNone = -1;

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

template <class T, class Index>
FoldParams<T, Index> fold_params(const FoldPlan& plan) {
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
  return p;
}

// For a plan that has bins, and both terms and sums.
void fold_by_bins(const FoldPlan& plan, cudaStream_t stream);

}  // namespace jaxops::cuda
