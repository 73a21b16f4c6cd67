// The corners of a block of points, and their weights. Vectors run along the points.
#pragma once

#include "cpu/support/simd.h"
#include "plans/sample.h"

namespace jaxops::cpu::JAXOPS_ISA {

// So many queries make a block whose taps and samples stay in the first-level cache.
inline int64_t queries_in_a_block(const SamplePlan& plan, int64_t heads) {
  const int64_t points = heads * plan.points();
  const int64_t most = lesser(256 / points, 4096 / (heads * plan.channels));
  return clip(greater(most, ceil_div(16, points)), int64_t{1}, plan.queries);
}

// About the bytes that all the taps move.
inline int64_t cost_of_taps(const SamplePlan& plan) {
  const double taps = double(plan.batch) * plan.points_per_image() * plan.corners();
  return int64_t(lesser(taps * (4.0 * plan.channels + 32), double(kMaxExtent)));
}

// A vector of points, along one axis.
template <class Real>
struct AxisPlaces {
  using V = Vec<Real>;
  using M = Mask<Real>;

  M near;           // the pixel before each, or the nearest
  V fraction;       // how far each lies past that pixel
  M is_outside[2];  // that pixel, and the next

  JAXOPS_INLINE AxisPlaces(Shifts<Real> shifts, V coordinate, V scale, M side, bool nearest) {
    const V position = shifts.position(coordinate, scale, __builtin_convertvector(side, V));
    const V whole = nearest ? round_to_even(position) : round_down(position);
    near = __builtin_convertvector(whole, M);
    fraction = nearest ? V{} : position - whole;
    // As an unsigned number, a negative pixel lies past the side too.
    using Unsigned = Vec<std::make_unsigned_t<MaskLane<Real>>>;
    is_outside[0] = Unsigned(near) >= Unsigned(side);
    is_outside[1] = nearest ? M{} - 1 : Unsigned(near + 1) >= Unsigned(side);
  }
};

// Each array has a row of `pitch()` entries for each axis, term or corner. Entries past the points
// are stale, but their pixels are still on the image.
template <class Real>
class PointTaps {
 public:
  using Pixel = MaskLane<Real>;
  static constexpr int lanes = kLanes<Real>;

  // A block has up to `capacity` points, and starts with a head's first.
  PointTaps(const SamplePlan& plan, int64_t capacity)
      : plan_(plan),
        pitch_((ceil_div(capacity, lanes) + 1) * lanes),
        sides_(plan.axes * pitch_),
        first_pixels_(pitch_),
        pixels_(plan.corners() * pitch_),
        scales_(sides_.size()),
        coordinates_(sides_.size()),
        fractions_(sides_.size()),
        factors_(plan.term_count * pitch_, 1),
        weights_(pixels_.size()) {
    for (int64_t i = 0, point = 0; i < pitch_;
         ++i, point = point + 1 < plan.points() ? point + 1 : 0) {
      const SampleLevel& level = plan.level_of(int32_t(point));
      first_pixels_[i] = level.first_pixel;
      for (int axis = 0; axis < plan.axes; ++axis) {
        sides_[axis * pitch_ + i] = level.sides[axis];
        scales_[axis * pitch_ + i] = plan.scale<Real>(level.sides[axis]);
      }
    }
  }

  int64_t pitch() const { return pitch_; }
  int64_t count() const { return count_; }
  const Pixel* pixels() const { return pixels_.data(); }  // -1 for a corner that is not read
  Real* weights() { return weights_.data(); }             // and 0 there

  // Takes `runs` runs of `length` points, which start `stride` points apart, and finds their
  // pixels.
  void locate(int64_t first, int64_t length, int64_t runs = 1, int64_t stride = 0) {
    first_ = first, length_ = length, runs_ = runs, stride_ = stride, count_ = length * runs;
    to_rows(coordinates_.data(), plan_.coordinates, plan_.axes);
    plan_.axes == 2 ? find_pixels<2>() : find_pixels<3>();
  }

  void weigh() {
    if (plan_.factors) to_rows(factors_.data(), plan_.factors, plan_.term_count);
    plan_.axes == 2 ? find_weights<2>() : find_weights<3>();
  }

  // The transpose of `weigh`: from what the caller has put in `weights()`, writes the factors of
  // one run.
  void write_factors() {
    plan_.axes == 2 ? find_factors<2>() : find_factors<3>();
    const int terms = plan_.term_count;
    Real* __restrict to = static_cast<Real*>(plan_.factors) + first_ * terms;
    const Real* __restrict from = factors_.data();
    with_width(terms, [&, count = count_, pitch = pitch_](auto width) {
      for (int64_t i = 0; i < count; ++i) {
        for (int k = 0; k < width; ++k) to[i * width + k] = from[k * pitch + i];
      }
    });
  }

 private:
  using V = Vec<Real>;
  using M = Mask<Real>;

  // The compiler turns a loop over records of a constant width into shuffles.
  template <class Body>
  JAXOPS_INLINE static void with_width(int width, Body body) {
    if (width == 1) return body(std::integral_constant<int, 1>());
    if (width == 2) return body(std::integral_constant<int, 2>());
    if (width == 3) return body(std::integral_constant<int, 3>());
    body(width);
  }

  [[gnu::noinline]] void to_rows(Real* rows, const void* records, int fields) const {
    with_width(fields, [&, length = length_, pitch = pitch_](auto width) {
      for (int64_t run = 0; run < runs_; ++run) {
        const Real* __restrict from =
            static_cast<const Real*>(records) + (first_ + run * stride_) * width;
        Real* __restrict to = rows + run * length;
        if (runs_ > 1) prefetch_bytes(from, 8 * stride_ * width * sizeof(Real), kLineBytes * 2);
        for (int64_t i = 0; i < length; ++i) {
          for (int k = 0; k < width; ++k) to[k * pitch + i] = from[i * width + k];
        }
      }
    });
  }

  template <int axes>
  [[gnu::noinline]] void find_pixels() {
    using Unsigned = Vec<std::make_unsigned_t<Pixel>>;  // a corner outside may overflow
    const SamplePlan& plan = plan_;
    const int64_t pitch = pitch_, count = count_;
    const bool nearest = plan.nearest;
    const Shifts<Real> shifts(plan);
    const Real *coordinates = coordinates_.data(), *scales = scales_.data();
    const Pixel *sides = sides_.data(), *first_pixels = first_pixels_.data();
    Real* fractions = fractions_.data();
    Pixel* pixels = pixels_.data();
    const Real* next = static_cast<const Real*>(plan.coordinates) + (first_ + length_) * axes;
    for (int64_t i = 0; i < count; i += lanes) {
      Unsigned near = load<Unsigned>(first_pixels + i), steps[axes + 1] = {Unsigned{} + 1};
      M is_outside[axes][2];
      prefetch_bytes(next, i * axes * sizeof(Real), axes * sizeof(V));
#pragma GCC unroll 3
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t at = axis * pitch + i;
        const M side = load<M>(sides + at);
        const AxisPlaces<Real> places(shifts, load<V>(coordinates + at), load<V>(scales + at), side,
                                      nearest);
        store(fractions + at, places.fraction);
        is_outside[axis][0] = places.is_outside[0], is_outside[axis][1] = places.is_outside[1];
        near += axis ? Unsigned(places.near) * steps[axis] : Unsigned(places.near);
        steps[axis + 1] = axis ? steps[axis] * Unsigned(side) : Unsigned(side);
      }
#pragma GCC unroll 8
      for (int corner = 0; corner < 1 << axes; ++corner) {
        Unsigned pixel = near;
        M outside{};
#pragma GCC unroll 3
        for (int axis = 0; axis < axes; ++axis) {
          if (corner >> axis & 1) pixel += steps[axis];
          outside |= is_outside[axis][corner >> axis & 1];
        }
        store(pixels + corner * pitch + i, M(pixel) | outside);
      }
    }
  }

  // Multiplies `weights[0]` out into a weight for each corner, an axis at a time.
  template <int axes>
  JAXOPS_INLINE void expand(V (&weights)[1 << axes], int slope, int64_t i) const {
#pragma GCC unroll 3
    for (int axis = 0; axis < axes; ++axis) {
      const V fraction = load<V>(&fractions_[axis * pitch_ + i]);
      const V scale = load<V>(&scales_[axis * pitch_ + i]);
      const V near = axis_weight(false, slope >> axis & 1, fraction, scale);
      const V far = axis_weight(true, slope >> axis & 1, fraction, scale);
#pragma GCC unroll 4
      for (int corner = 0; corner < 1 << axis; ++corner) {
        weights[corner + (1 << axis)] = weights[corner] * far, weights[corner] *= near;
      }
    }
  }

  JAXOPS_INLINE M is_read(int corner, int64_t i) const {
    return load<M>(&pixels_[corner * pitch_ + i]) >= 0;
  }

  template <int axes>
  [[gnu::noinline]] void find_weights() {
    for (int64_t i = 0; i < count_; i += lanes) {
      V sums[1 << axes] = {};
      for (int term = 0; term < plan_.term_count; ++term) {
        V weights[1 << axes];
        weights[0] = load<V>(&factors_[term * pitch_ + i]);
        expand<axes>(weights, plan_.slopes[term], i);
#pragma GCC unroll 8
        for (int corner = 0; corner < 1 << axes; ++corner) sums[corner] += weights[corner];
      }
#pragma GCC unroll 8
      for (int corner = 0; corner < 1 << axes; ++corner) {
        store(&weights_[corner * pitch_ + i], keep(is_read(corner, i), sums[corner]));
      }
    }
  }

  template <int axes>
  [[gnu::noinline]] void find_factors() {
    for (int64_t i = 0; i < count_; i += lanes) {
      V given[1 << axes];
#pragma GCC unroll 8
      for (int corner = 0; corner < 1 << axes; ++corner) {
        given[corner] = keep(is_read(corner, i), load<V>(&weights_[corner * pitch_ + i]));
      }
      for (int term = 0; term < plan_.term_count; ++term) {
        V weights[1 << axes], sum{};
        weights[0] = splat(Real(1));
        expand<axes>(weights, plan_.slopes[term], i);
#pragma GCC unroll 8
        for (int corner = 0; corner < 1 << axes; ++corner) sum += weights[corner] * given[corner];
        store(&factors_[term * pitch_ + i], sum);
      }
    }
  }

  const SamplePlan& plan_;
  const int64_t pitch_;
  int64_t first_ = 0, length_ = 0, runs_ = 0, stride_ = 0, count_ = 0;
  std::vector<Pixel> sides_, first_pixels_, pixels_;
  std::vector<Real> scales_, coordinates_, fractions_, factors_, weights_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
