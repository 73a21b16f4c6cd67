// The axis maps of a whole array, which remap reads forwards and fold backwards.
#pragma once

#include "common/axis_map.h"
#include "common/call.h"

namespace jaxops {

inline AxisMap<int64_t> untouched_axis(int64_t size, int64_t stride) {
  return {size, size, stride, 0, 1, 1, 0, size, nullptr, false};
}

inline bool is_untouched(const AxisMap<int64_t>& axis) {
  return !axis.starts && axis.start == 0 && axis.step == 1 && axis.dilation == 1 &&
         axis.source_size == axis.result_size && axis.source_size == axis.untrimmed_size;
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

// Reads the map from the attributes. `per_example` are the starts, of which there are
// `start_count`, and then any other operands with one value for each example.
IndexMap read_map(const Call& call, const Buffer& source, const Buffer& result,
                  std::span<const Buffer> per_example, size_t start_count);

}  // namespace jaxops
