// An axis map cut into runs along which the source index moves in equal steps.
#pragma once

#include <algorithm>

#include "common/index_map.h"

namespace jaxops::cpu::JAXOPS_ISA {

using Axis = AxisMap<int64_t>;

// `count` result indices from `result` on. They read `source`, `source + step` and so on, or the
// fill. On a dilated axis only every dilation-th reads the source, the first and last among them.
struct Segment {
  int64_t result, count, source, step;
};

// The longest segment that starts at result index `at`. It may run past the end of the axis.
inline Segment segment_at(const Axis& axis, Mode mode, int64_t start, int64_t at) {
  const int64_t size = axis.source_size, position = start + at * axis.step;
  const auto fill = [&](int64_t count) { return Segment{at, count, kFill, 0}; };
  const auto read = [&](int64_t count, int64_t index, int64_t step) {
    return Segment{at, count, axis.trim + index, step};
  };
  if (size == 0) return fill(kMaxExtent);
  if (axis.step == 0 || (size == 1 && mode != Mode::kConstant)) return read(kMaxExtent, 0, 0);

  if (axis.step == 1 && axis.dilation == 1 && position >= 0 && position < size) {
    return read(size - position, position, 1);
  }
  if (mode == Mode::kConstant) {
    // Measured in the direction of travel, the elements lie at 0, dilation, ..., last.
    const int64_t last = (size - 1) * axis.dilation, speed = std::abs(axis.step);
    const int64_t along = axis.step > 0 ? position : last - position;
    if (along < 0) return fill(ceil_div(-along, speed));
    if (along > last) return fill(kMaxExtent);
    if (along % axis.dilation) return fill(axis.dilation - along % axis.dilation);
    return read((last - along) / speed + 1, position / axis.dilation, axis.step);
  }
  if (mode == Mode::kReplicate) {
    return position < 0 ? read(-position, 0, 0) : read(kMaxExtent, size - 1, 0);
  }
  const int64_t period = period_of(mode, size), phase = (position % period + period) % period;
  const int64_t index = index_at_phase(mode, phase, size, period);
  return phase < size ? read(size - phase, index, 1) : read(period - phase, index, -1);
}

// Replaces `segments` with those that cover the result indices [begin, end).
inline void cut_axis(const Axis& axis, Mode mode, int64_t example, int64_t begin, int64_t end,
                     std::vector<Segment>& segments) {
  segments.clear();
  const int64_t start = axis.start_of(example);
  while (begin < end) {
    Segment segment = segment_at(axis, mode, start, begin);
    segment.count = std::min(segment.count, end - begin);
    if (segment.source != kFill && axis.dilation > 1) {
      segment.count -= (segment.count - 1) % axis.dilation;
    }
    segments.push_back(segment);
    begin += segment.count;
  }
}

// Splits an array into contiguous tiles: one index on each outer axis, a range on `axis`, and
// the whole of the axes after it.
struct Tiling {
  static constexpr int64_t kAlignment = 64;

  int axis;
  int64_t extent, length, tiles_per_line, count;

  // `inner` is the number of bytes for each index of the last axis in `sizes`. A tile has about
  // `target` bytes, and one index on every axis before `first_axis`.
  Tiling(const std::vector<int64_t>& sizes, int64_t inner, int first_axis, int64_t target) {
    for (axis = sizes.size() - 1; axis > first_axis && inner * sizes[axis] <= target; --axis) {
      inner *= sizes[axis];
    }
    extent = sizes[axis];
    length = ceil_div(extent, ceil_div(extent, std::max<int64_t>(1, target / inner)));
    // Tiles of short cells then start on a cache line if the array does.
    if (length >= 16 * kAlignment)
      length = std::min(extent, ceil_div(length, kAlignment) * kAlignment);
    count = tiles_per_line = ceil_div(extent, length);
    for (int a = 0; a < axis; ++a) count *= sizes[a];
  }

  // The flat index over the outer axes, and the range on `axis`.
  int64_t line(int64_t tile) const { return tile / tiles_per_line; }
  int64_t begin(int64_t tile) const { return tile % tiles_per_line * length; }
  int64_t end(int64_t tile) const { return std::min(extent, begin(tile) + length); }
};

}  // namespace jaxops::cpu::JAXOPS_ISA
