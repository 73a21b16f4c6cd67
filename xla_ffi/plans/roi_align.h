// The plans for pooling regions of feature maps into bins and for its transpose, and where the
// samples of a bin fall.
#pragma once

#include <cmath>

#include "common/window.h"
#include "plans/roi_align/table_layout.h"

namespace jaxops {

// These must fit a CUDA kernel's parameters.
constexpr int kMaxLevels = 32;

constexpr int kMaxSamplingRatio = 256;

// A float holds every position up to this.
constexpr int32_t kMaxRoiSide = 1 << 24;

// Along one axis, the samples of one bin that fall on the map, in rising order.
template <class Real>
struct BinSamples {
  Real first, step, share, last_pixel;
  int32_t count;

  JAXOPS_INLINE Real position(int32_t i) const {
    return clip(first + Real(i) * step, Real(0), last_pixel);
  }

  // Calls `visit(pixel, weight)` once for each pixel in [low, high) that the samples read, in
  // rising order. A sample that lies exactly on a pixel does not read the next.
  template <class Visit>
  JAXOPS_INLINE void for_each_tap(int32_t low, int32_t high, Visit visit) const {
    int32_t i = 0, pixel = 0;
    for (int32_t end = low > 0 ? count : 0; i < end;) {
      const int32_t middle = (i + end) / 2;
      position(middle) > Real(low - 1) ? end = middle : i = middle + 1;
    }
    for (Real carried = 0, at = position(i); i < count || carried > 0; ++pixel) {
      if (carried == 0) pixel = int32_t(at);
      if (pixel >= high) break;
      Real weight = carried;
      carried = 0;
      for (; i < count && at - Real(pixel) < 1; at = position(++i)) {
        weight += 1 - (at - Real(pixel)), carried += at - Real(pixel);
      }
      if (pixel >= low) visit(pixel, weight * share);
    }
  }
};

struct BinRange {
  int32_t begin, end;
};

// One axis of a region. Its samples are numbered through all the bins, and sample k lies at
// `start + (k + 0.5) * length / total`. Those on the map are found by solving that for k, so a
// region of any length costs the same. Doubles count them exactly until their share is negligible.
struct RoiAxis {
  double start, length, per_bin, total, first_on_map, last_on_map;
  int32_t bins, size;

  RoiAxis() = default;

  JAXOPS_INLINE RoiAxis(double start, double length, int32_t bins, int32_t size, int ratio)
      : start(start), length(length), bins(bins), size(size) {
    per_bin = ratio > 0 ? ratio : greater(ceil(length / bins), 0.0);
    total = per_bin * bins;
    first_on_map = 0, last_on_map = -1;
    if (size == 0 || !(total > 0 && total < 1e300)) return;  // or the products below overflow
    if (length == 0) {
      if (start >= -1 && start <= size) last_on_map = total;
      return;
    }
    // Dividing last keeps a sample that lies exactly on an edge.
    const double near = (-1 - start) * total / length, far = (size - start) * total / length;
    first_on_map = ceil(lesser(near, far) - 0.5), last_on_map = floor(greater(near, far) - 0.5);
  }

  template <class Real>
  JAXOPS_INLINE BinSamples<Real> samples(int32_t bin) const {
    const double low = greater(bin * per_bin, first_on_map);
    const double high = lesser(bin * per_bin + (per_bin - 1), last_on_map);
    if (!(low <= high)) return {};
    const double first = start + ((length < 0 ? high : low) + 0.5) * length / total;
    // Adaptive samples are over half a pixel apart, so only rounding could exceed this.
    const double most = 2.0 * size + kMaxSamplingRatio;
    return {Real(clip(first, -1.0, double(size))), Real(fabs(length) / total), Real(1 / per_bin),
            Real(size - 1), int32_t(lesser(high - low + 1, most))};
  }

  // The bins that may read a pixel in [low, high).
  JAXOPS_INLINE BinRange bins_reaching(int32_t low, int32_t high) const {
    if (length == 0) return {0, bins};
    const double a = (low - margin(size) - start) / length * bins;
    const double b = (high - 1 + margin(size) - start) / length * bins;
    return {int32_t(clip(lesser(a, b), 0.0, double(bins))),
            int32_t(clip(floor(greater(a, b)) + 1, 0.0, double(bins)))};
  }

  // A sample reads pixels up to one away. The rest is room for the rounding of its position.
  JAXOPS_INLINE static float margin(int32_t size) { return 1 + float(size + 2) * 0x1p-20f; }
};

struct RoiLevel {
  void* data;
  int32_t height, width;
};

// What the second version of the targets says of each box. The first has the level alone.
enum RoiSourceField { kRoiLevel, kRoiMap, kRoiHeight, kRoiWidth, kRoiSourceFields };

struct RoiPlan {
  DType dtype;  // of the maps
  int64_t batch, count, channels;
  int64_t stack;  // how many maps each level has for one image of the batch
  int32_t bin_rows, bin_columns;
  int sampling_ratio;  // 0 is adaptive

  // For each box, x, y, width and height in pixels of its level, in the type of sums.
  const void* regions;
  const int32_t* sources;
  int source_fields;  // 1 or kRoiSourceFields
  void* pooled;

  int level_count;
  RoiLevel levels[kMaxLevels];

  // Which of its image's maps a box reads. Boxes are numbered through the whole batch.
  JAXOPS_INLINE int32_t place_in_stack(int64_t box) const {
    return source_fields > 1 ? sources[box * kRoiSourceFields + kRoiMap] : 0;
  }

  // -1 for a box that reads nothing.
  template <class Real>
  JAXOPS_INLINE int level_of(int64_t box) const {
    const Real* at = static_cast<const Real*>(regions) + 4 * box;
    const bool is_finite = all_finite(at[0], at[1], at[2], at[3]);
    const int32_t level = sources[box * source_fields + kRoiLevel], place = place_in_stack(box);
    const bool has_map = level >= 0 && level < level_count && place >= 0 && place < stack;
    return is_finite && has_map ? level : -1;
  }

  // How many pixels of `map` a box sees along `axis`, which is 0 for columns and 1 for rows.
  JAXOPS_INLINE int32_t visible(int64_t box, const RoiLevel& map, int axis) const {
    const int32_t side = axis ? map.height : map.width;
    if (source_fields == 1) return side;
    return clip(sources[box * kRoiSourceFields + (axis ? kRoiHeight : kRoiWidth)], 0, side);
  }

  // This and what follows need a box that has a level.
  template <class Real>
  JAXOPS_INLINE RoiAxis axis_of(int64_t box, const RoiLevel& map, int axis) const {
    const Real* at = static_cast<const Real*>(regions) + 4 * box + axis;
    return {at[0], at[2], axis ? bin_rows : bin_columns, visible(box, map, axis), sampling_ratio};
  }

  // Holds every pixel that the box reads.
  template <class Real>
  JAXOPS_INLINE Window reach(int64_t box, const RoiLevel& map) const {
    const Real* at = static_cast<const Real*>(regions) + 4 * box;
    const int32_t sizes[] = {visible(box, map, 0), visible(box, map, 1)};
    const auto edge = [&](int axis, bool is_high) {
      const Real a = at[axis], b = a + at[axis + 2], margin = RoiAxis::margin(sizes[axis]);
      const Real bound = is_high ? greater(a, b) + margin + 1 : lesser(a, b) - margin;
      return int32_t(clip(bound, Real(0), Real(sizes[axis])));
    };
    return {edge(0, false), edge(1, false), edge(0, true), edge(1, true)};
  }

  // Whether a fixed number of samples lie so far apart that they skip most of the box's pixels.
  template <class Real>
  JAXOPS_INLINE bool is_sparse(int64_t box, int axis) const {
    const Real length = static_cast<const Real*>(regions)[4 * box + 2 + axis];
    return sampling_ratio > 0 && std::fabs(length) > 4 * fixed_samples<Real>(axis);
  }

  // Whether [low, high) lies in a gap between two samples, by more than any rounding.
  template <class Real>
  JAXOPS_INLINE bool skips(int64_t box, int axis, int32_t low, int32_t high) const {
    if (!is_sparse<Real>(box, axis)) return false;
    const Real* at = static_cast<const Real*>(regions) + 4 * box + axis;
    const Real start = at[0], length = at[2], step = std::fabs(length) / fixed_samples<Real>(axis);
    const Real slack = RoiAxis::margin(high) + (std::fabs(start) + std::fabs(length)) * 0x1p-20f;
    const Real first = lesser(start, start + length) + step / 2;
    const Real next = first + std::ceil((Real(low) - slack - first) / step) * step;
    return next > Real(high - 1) + slack && all_finite(next);
  }

  template <class Real>
  JAXOPS_INLINE Real fixed_samples(int axis) const {
    return Real(sampling_ratio) * Real(axis ? bin_rows : bin_columns);
  }

  JAXOPS_INLINE int64_t pooled_per_box() const { return channels * bin_rows * bin_columns; }
};

struct RoiAlignPlan : RoiPlan {};

struct RoiTransposePlan : RoiPlan {
  Workspace workspace = {};
  int64_t chunk = 0;  // the boxes of an image that its table has room for

  TableShape<ExactSize> table_shape() const;
  TableLayout<ExactSize> layout() const { return {table_shape(), chunk, chunk < count}; }
};

RoiAlignPlan plan_roi_align(const Call& call);
RoiTransposePlan plan_roi_align_transpose(const Call& call);
RoiAlignPlan plan_roi_align_with_sources(const Call& call);
RoiTransposePlan plan_roi_align_transpose_with_sources(const Call& call);
RoiTransposePlan plan_roi_align_transpose_with_workspace(const Call& call);

}  // namespace jaxops
