// The plans for sampling images at scattered points, and the one definition of a tap.
//
// A point lies in a cell of 4 pixels, or 8 in a volume, which are its corners. With `w` for the
// weight of a corner, all three plans are faces of one sum, which is linear in each of the arrays:
//
//   samples[query, head, c] * factors[query, head, point, term] * value[corner, head, c]
//       * w(point, corner, slopes[term])
//
// Each plan leaves out one array and writes the sum in its place. A slope is a set of axes, and `w`
// is differentiated by the point's coordinate on each. So derivatives of any order are such sums
// too.
#pragma once

#include "common/sort_layout.h"

namespace jaxops {

// These must fit a CUDA kernel's parameters.
constexpr int kMaxSampleLevels = 32;

// A float holds every position up to this.
constexpr int32_t kMaxSampleSide = 1 << 24;

// There are so many corners, and so many slopes, in three dimensions.
constexpr int kMaxCorners = 8;

// How a coordinate becomes a position, in which the centres of pixels are whole numbers.
enum class Frame {
  kPixelCentres,   // x
  kPixelEdges,     // x - 0.5
  kUnit,           // 0 to 1 spans the image
  kSignedCentres,  // -1 and 1 are the centres of the outer pixels
  kSignedEdges,    // -1 to 1 spans the image
};

struct SampleLevel {
  int32_t sides[3];  // along x, y and z
  // Each counts through the levels. A level has one cell more than pixels on each axis.
  int32_t first_pixel, first_point;
  int64_t first_cell;
};

struct SamplePlan {
  DType dtype;  // of the value
  Frame frame;
  bool nearest;  // then only corner 0 is read, and it is the nearest pixel
  int axes;
  int64_t batch, queries, heads, channels;

  int term_count;
  uint8_t slopes[kMaxCorners];

  const void* coordinates;  // [batch, queries, heads, points, axes], in the type of sums
  void* factors;            // [batch, queries, heads, points, terms], likewise, or null for ones
  void* value;              // [batch, pixels, heads, channels]
  void* samples;            // [batch, queries, heads, channels]

  int level_count;
  SampleLevel levels[kMaxSampleLevels + 1];  // the one after the last has the totals

  JAXOPS_INLINE int corners() const { return 1 << axes; }
  JAXOPS_INLINE int32_t pixels() const { return levels[level_count].first_pixel; }
  JAXOPS_INLINE int32_t points() const { return levels[level_count].first_point; }
  JAXOPS_INLINE int64_t cells() const { return levels[level_count].first_cell; }
  JAXOPS_INLINE int64_t points_per_image() const { return queries * heads * points(); }

  // Of one of a head's points.
  JAXOPS_INLINE const SampleLevel& level_of(int32_t point) const {
    int level = 0;
    while (point >= levels[level + 1].first_point) ++level;
    return levels[level];
  }

  // Pixels for each unit of a coordinate.
  template <class Real>
  JAXOPS_INLINE Real scale(int32_t side) const {
    if (frame < Frame::kUnit) return 1;
    if (frame == Frame::kUnit) return Real(side);
    return Real(frame == Frame::kSignedEdges ? side : side - 1) / 2;
  }

  // What is added to a coordinate before it is scaled, and what is taken off afterwards.
  JAXOPS_INLINE float shift_before() const { return frame > Frame::kUnit; }
  JAXOPS_INLINE float shift_after() const {
    return frame == Frame::kPixelCentres || frame == Frame::kSignedCentres ? 0 : 0.5;
  }

  // A scaled coordinate is clamped to lie at most so far outside the image.
  static constexpr float kMargin = 4;
};

template <class Real>
struct Shifts {
  Real before, after;

  explicit Shifts(const SamplePlan& plan)
      : before(plan.shift_before()), after(plan.shift_after()) {}

  // Here and below, `V` is a float or a vector of them. A NaN lands outside the image. The clamp
  // also keeps the product and the sum from fusing, so every implementation finds the same cell.
  template <class V>
  JAXOPS_INLINE V position(V coordinate, V scale, V side) const {
    const V low = V{} - Real(SamplePlan::kMargin), high = side + Real(SamplePlan::kMargin);
    V scaled = (coordinate + before) * scale;
    scaled = scaled > low ? scaled : low;
    scaled = scaled < high ? scaled : high;
    return scaled - after;
  }
};

// One axis's share of a corner's weight. `fraction` is how far the point lies past the near pixel.
template <class V>
JAXOPS_INLINE V axis_weight(bool is_far, bool is_slope, V fraction, V scale) {
  if (is_slope) return is_far ? scale : -scale;
  return is_far ? fraction : 1 - fraction;
}

// Images may share their points and factors. The batch is then [outer, repeats, inner], and those
// two arrays lack the middle axis.
struct SamplesPlan : SamplePlan {
  int64_t repeats = 1, inner = 1;

  // Where in their own batch an image finds its points and factors.
  int64_t points_of(int64_t image) const {
    return repeats == 1 ? image : image / (repeats * inner) * inner + image % inner;
  }
};

struct FactorsTransposePlan : SamplePlan {};

// For the gradient of the value, CUDA sorts the points of each head by cell. It then adds up each
// run of 2^run_bits sorted points that share a cell, each run of so many runs, and so on. A run has
// sums for every channel, so many channels take longer runs to save memory.
constexpr int kShortRunBits = 5, kLongRunBits = 6;

// `cuda/kernels/sample/sorted_points.cuh` describes the parts.
template <class Size>
struct ValueTransposeLayout {
  int run_bits;
  Parts<Size> parts;
  Size order;
  Parts<Size> until_sorted;  // the sort needs less than the parts after it, and borrows them
  SortLayout<Size> sort;
  Size weights, ranges, run_sums;

  // `length` counts the points of one head, and `corner_bytes` is a sum for each corner.
  ValueTransposeLayout(Size heads, Size length, Size cells, Size channels, int corner_bytes)
      : run_bits(known(channels).value_or(0) < 32 ? kShortRunBits : kLongRunBits),
        order(parts.add(heads * length, sizeof(Keyed))),
        until_sorted(parts),
        sort(until_sorted, heads, length),
        weights(parts.add(heads * length, corner_bytes)),
        ranges(parts.add(heads * cells, 2 * sizeof(int32_t))),
        run_sums(parts.add(heads * runs_in(length) * channels, corner_bytes)) {}

  // Of all the tiers, at most.
  Size runs_in(Size length) const { return length / ((1 << run_bits) - 1); }
};

struct ValueTransposePlan : SamplePlan {
  Workspace workspace = {};

  ValueTransposeLayout<ExactSize> layout() const {
    return {heads, queries * points(), cells(), channels,
            corners() * element_bytes(sum_dtype(dtype))};
  }
};

SamplesPlan plan_sample(const Call& call);
SamplesPlan plan_sample_at_shared_points(const Call& call);
FactorsTransposePlan plan_factors_transpose(const Call& call);
ValueTransposePlan plan_value_transpose(const Call& call);
ValueTransposePlan plan_value_transpose_with_workspace(const Call& call);

}  // namespace jaxops
