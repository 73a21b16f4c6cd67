// Plans for the gather that pads and slices, and for the fold that is its transpose.
#pragma once

#include "common/axis_map.h"
#include "common/call.h"

namespace jaxops {

inline AxisMap<int64_t> untouched_axis(int64_t size, int64_t stride) {
  return {size, size, stride, 0, 1, 1, 0, size, nullptr, false};
}

// A map from a "source" array to a "result" array, with untouched axes merged.
struct IndexMap {
  Mode mode;
  std::vector<AxisMap<int64_t>> axes;  // outermost first; never empty
  int example_rank;  // so many leading axes pick the starts and the fill; fewer than all
  int64_t cell;      // elements in the trailing axes that the map leaves alone
  int64_t source_count, result_count;

  // Turns a cell of more than `limit` elements into an axis, so that threads can share it.
  void limit_cell(int64_t limit) {
    if (cell <= limit) return;
    axes.push_back(untouched_axis(cell, 1));
    cell = 1;
  }
};

// result[o] = source[map(o)], or the fill.
struct RemapPlan {
  IndexMap map;
  int width;  // bytes in an element
  const void* source;
  const void* fill;  // one element for each example, or null for zero
  void* result;
};

// sums[i] = the sum of terms[o] over every o with map(o) = i.
struct FoldPlan {
  IndexMap map;
  DType dtype;  // real: a complex number is two elements of the cell
  const void* terms;
  void* sums;
};

RemapPlan plan_remap(const Call& call);
FoldPlan plan_fold(const Call& call);

}  // namespace jaxops
