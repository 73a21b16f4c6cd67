// An index map as a kernel parameter, read in either direction without division.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "common/index_map.h"
#include "cuda/support/divider.cuh"

namespace jaxops::cuda {

template <class Index>
struct DeviceAxis {
  AxisMap<Index> map;
  Divider<Index> extent;  // of the array that the kernel writes
  Divider<Index> repeat;  // the dilation in constant mode, and otherwise the period

  __device__ __forceinline__ Index phase_of(Index position) const {
    Index rest = position < 0 ? -1 - position : position;
    const Index remainder = repeat.split(rest);
    return position < 0 ? repeat.divisor - 1 - remainder : remainder;
  }

  // The offset in the source of what stands at `position`, or kFill.
  __device__ __forceinline__ Index offset_at(Mode mode, Index position) const {
    const Index size = map.source_size;
    Index index = position;
    if (mode == Mode::kConstant) {
      if (position < 0 || (map.dilation > 1 && repeat.split(index) != 0) || index >= size) {
        return kFill;
      }
    } else if (position < 0 || position >= size) {
      index = mode == Mode::kReplicate
                  ? clip<Index>(position, 0, size - 1)
                  : index_at_phase(mode, phase_of(position), size, repeat.divisor);
    }
    return (map.trim + index) * map.source_stride;
  }
};

// A bound on every position and offset that reading `map` can produce.
inline int64_t largest_index(const IndexMap& map) {
  int64_t largest = std::max(map.source_count, map.result_count) + 16;
  for (const auto& axis : map.axes) {
    const int64_t start =
        axis.starts ? std::max(axis.result_size, 2 * axis.source_size) : axis.start;
    const int64_t travel = (axis.result_size + 1) * std::abs(axis.step);
    largest = std::max(largest, std::abs(start) + travel + 2 * axis.untrimmed_size + axis.dilation);
  }
  return largest;
}

template <class Index>
DeviceAxis<Index> to_device(const AxisMap<int64_t>& axis, Mode mode, int64_t extent) {
  return {
      {Index(axis.source_size), Index(axis.result_size), Index(axis.source_stride),
       Index(axis.start), Index(axis.step), Index(axis.dilation), Index(axis.trim),
       Index(axis.untrimmed_size), axis.starts, axis.wide_starts},
      Divider<Index>(extent),
      Divider<Index>(mode == Mode::kConstant ? axis.dilation : period_of(mode, axis.source_size))};
}

}  // namespace jaxops::cuda
