// One point's corners and their weights. This is the tap of `plans/sample.h`, with all that does
// not depend on the point worked out before the launch.
#pragma once

#include "cuda/kernels/sample/path.cuh"

namespace jaxops::cuda {

template <class Real, class P>
struct Level {
  Real scales[P::kAxes], highs[P::kAxes];
  uint32_t sides[P::kAxes];
  uint32_t far_sides[P::kAxes];  // 0 in nearest mode, which reads no far corner
  typename P::Offset first, steps[P::kAxes];
  int32_t end_point;
};

// What a Level's offsets count: the elements of one image's value, or its cells. A cell is numbered
// by its far corner.
enum class Numbering { kElements, kCells };

// The points of a call, and the levels that they lie in.
template <class Real, class P>
struct Points {
  const Real *coordinates, *factors;
  Real shift_before, shift_after;
  bool nearest, has_depth;
  bool is_plain;  // there is one term, with no slope
  int term_count, level_count;
  uint32_t slopes;  // four bits for each term
  Level<Real, P> levels[kMaxSampleLevels] = {};

  Points(const SamplePlan& plan, Numbering numbering)
      : coordinates(static_cast<const Real*>(plan.coordinates)),
        factors(static_cast<const Real*>(plan.factors)),
        shift_before(plan.shift_before()),
        shift_after(plan.shift_after()),
        nearest(plan.nearest),
        has_depth(plan.axes == 3),
        is_plain(plan.term_count == 1 && plan.slopes[0] == 0),
        term_count(plan.term_count),
        level_count(plan.level_count),
        slopes(0) {
    for (int term = 0; term < term_count; ++term) slopes |= uint32_t(plan.slopes[term]) << 4 * term;
    const bool of_cells = numbering == Numbering::kCells;
    for (int i = 0; i < level_count; ++i) {
      const SampleLevel& given = plan.levels[i];
      Level<Real, P>& level = levels[i];
      typename P::Offset step = of_cells ? 1 : plan.heads * plan.channels;
      level.first = of_cells ? given.first_cell : given.first_pixel * step;
      level.end_point = plan.levels[i + 1].first_point;
      for (int axis = 0; axis < P::kAxes; ++axis) {
        const int32_t side = given.sides[axis];
        level.scales[axis] = plan.scale<Real>(side);
        level.highs[axis] = Real(side) + SamplePlan::kMargin;
        level.sides[axis] = side, level.far_sides[axis] = nearest ? 0 : side;
        level.steps[axis] = step;
        if (of_cells && axis < plan.axes) level.first += step;
        step *= side + of_cells;
      }
    }
  }

  // Of one of a head's points.
  __device__ __forceinline__ const Level<Real, P>& level_of(int32_t point) const {
    int level = 0;
    while (point >= levels[level].end_point) ++level;
    return levels[level];
  }

  __device__ __forceinline__ int slope_of(int term) const { return slopes >> 4 * term & 7; }
};

// Where a point's corners lie.
template <class P>
struct Footprint {
  typename P::Offset offsets[P::kCorners];
  bool are_read[P::kCorners];

  // The channels of four corners from `first` on, with zeros for one that is not read.
  template <class Real, int count, class T>
  __device__ __forceinline__ void load(Real (&values)[4][count], int first, const T* origin) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (Real& value : values[i]) value = 0;
      if (are_read[first + i]) load_channels(values[i], origin + offsets[first + i]);
    }
  }
};

template <class Real, class P>
struct Point {
  static constexpr int kAxes = P::kAxes, kCorners = P::kCorners;
  using Offset = typename P::Offset;

  const Level<Real, P>& level;
  int32_t near[kAxes] = {};
  Real fractions[kAxes] = {};

  // Points are numbered through the whole batch.
  __device__ __forceinline__ Point(const Points<Real, P>& points, const Level<Real, P>& level,
                                   Offset index)
      : level(level) {
    const int axes = P::kIsFlat || !points.has_depth ? 2 : 3;
    Real pair[2];
    if constexpr (P::kIsFlat) load_channels(pair, points.coordinates + 2 * size_t(index));
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      if (axis == axes) break;
      const Real given = P::kIsFlat ? pair[axis % 2] : points.coordinates[index * axes + axis];
      const Real scaled = (given + points.shift_before) * level.scales[axis];
      Real position = std::fmin(std::fmax(scaled, Real(-SamplePlan::kMargin)), level.highs[axis]);
      position -= points.shift_after;
      if (points.nearest) position = std::rint(position);
      const Real whole = std::floor(position);
      near[axis] = int32_t(whole), fractions[axis] = position - whole;
    }
  }

  // Whether it lies in one of the level's cells.
  __device__ __forceinline__ bool has_cell() const {
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      is_inside &= uint32_t(near[axis] + 1) <= level.sides[axis];
    }
    return is_inside;
  }

  // Of corner 0.
  __device__ __forceinline__ Offset offset() const {
    Offset sum = level.first;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) sum += Offset(near[axis]) * level.steps[axis];
    return sum;
  }

  __device__ __forceinline__ Footprint<P> footprint(Offset base) const {
    Footprint<P> corners{{base + offset()}, {true}};
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
#pragma unroll
      for (int low = 0; low < 1 << axis; ++low) {
        const int high = low | 1 << axis;
        corners.offsets[high] = held(corners.offsets[low] + level.steps[axis]);
        corners.are_read[high] =
            corners.are_read[low] & (uint32_t(near[axis] + 1) < level.far_sides[axis]);
        corners.are_read[low] &= uint32_t(near[axis]) < level.sides[axis];
      }
    }
    return corners;
  }

  // The weight of each corner, with the point's factors.
  __device__ __forceinline__ void weigh(Real (&weights)[kCorners], const Points<Real, P>& points,
                                        Offset index) const {
    if (!points.is_plain) return weigh_terms(weights, points, index);
    weights[0] = points.factors ? __ldg(points.factors + index) : Real(1);
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
#pragma unroll
      for (int low = 0; low < 1 << axis; ++low) {
        weights[low | 1 << axis] = weights[low] * fractions[axis];
        weights[low] *= 1 - fractions[axis];
      }
    }
  }

  // Turns a number for each corner into their interpolation for each slope, an axis at a time.
  __device__ __forceinline__ void interpolate(Real (&values)[kCorners]) const {
    for_each_edge([&](int axis, int low, int high) {
      const Real at_near = values[low], at_far = values[high];
      values[low] = (1 - fractions[axis]) * at_near + fractions[axis] * at_far;
      values[high] = level.scales[axis] * (at_far - at_near);
    });
  }

  // The one of those that belongs to `slope`. An index would put them in local memory.
  __device__ __forceinline__ static Real choose(const Real (&values)[kCorners], int slope) {
    Real left[kCorners];
#pragma unroll
    for (int i = 0; i < kCorners; ++i) left[i] = values[i];
    for_each_edge([&](int axis, int low, int high) {
      const Real without = left[low], with = left[high];
      left[low] = slope & 1 << axis ? with : without;
    });
    return left[0];
  }

 private:
  // Calls `visit` with each axis, and each two corners that differ only on it.
  template <class Visit>
  __device__ __forceinline__ static void for_each_edge(Visit visit) {
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
#pragma unroll
      for (int low = 0; low < kCorners; ++low) {
        if (!(low >> axis & 1)) visit(axis, low, low | 1 << axis);
      }
    }
  }

  // Adds up the factors of each slope, and applies the transpose of `interpolate` to the sums.
  __device__ __forceinline__ void weigh_terms(Real (&weights)[kCorners],
                                              const Points<Real, P>& points, Offset index) const {
#pragma unroll
    for (Real& weight : weights) weight = 0;
#pragma unroll 1
    for (int term = 0; term < points.term_count; ++term) {
      const Real factor = points.factors ? points.factors[index * points.term_count + term] : 1;
#pragma unroll
      for (int slope = 0; slope < kCorners; ++slope) {
        weights[slope] += slope == points.slope_of(term) ? factor : 0;
      }
    }
    for_each_edge([&](int axis, int low, int high) {
      const Real flat = weights[low], rise = weights[high] * level.scales[axis];
      weights[low] = (1 - fractions[axis]) * flat - rise;
      weights[high] = fractions[axis] * flat + rise;
    });
  }
};

}  // namespace jaxops::cuda
