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

#include "common/call.h"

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

  // Here and below, `V` is a float or a vector of them. A NaN lands outside the image. The clamp
  // also keeps the product and the sum from fusing, so every implementation finds the same cell.
  template <class Real, class V>
  JAXOPS_INLINE V position(V coordinate, V scale, V side) const {
    const bool on_centres = frame == Frame::kPixelCentres || frame == Frame::kSignedCentres;
    const V low = V{} - Real(4), high = side + Real(4);
    V scaled = (coordinate + Real(frame > Frame::kUnit)) * scale;
    scaled = scaled > low ? scaled : low;
    scaled = scaled < high ? scaled : high;
    return scaled - Real(on_centres ? 0 : 0.5);
  }
};

// One axis's share of a corner's weight. `fraction` is how far the point lies past the near pixel.
template <class V>
JAXOPS_INLINE V axis_weight(bool is_far, bool is_slope, V fraction, V scale) {
  if (is_slope) return is_far ? scale : -scale;
  return is_far ? fraction : 1 - fraction;
}

struct SamplesPlan : SamplePlan {};
struct FactorsTransposePlan : SamplePlan {};

// CUDA takes each image's points sorted by their keys. A key is `cell * heads + head`, or
// `key_count()` for a point with no corner in the image.
struct ValueTransposePlan : SamplePlan {
  // CUDA first adds up each run of so many sorted points that share a key, then each run of so many
  // runs, and so on.
  static constexpr int kRunBits = 5, kRun = 1 << kRunBits;

  const int32_t *keys, *order;  // data, or null

  // For each image: the sums of runs, `[runs, corners, channels]`, and then where each key starts.
  void* workspace;
  int64_t workspace_per_image;

  JAXOPS_INLINE int64_t key_count() const { return levels[level_count].first_cell * heads; }
  JAXOPS_INLINE int64_t run_sums() const {
    return points_per_image() / (kRun - 1) * corners() * channels;
  }
};

SamplesPlan plan_sample(const Call& call);
FactorsTransposePlan plan_factors_transpose(const Call& call);
ValueTransposePlan plan_value_transpose(const Call& call);

}  // namespace jaxops
