// One point's corners and their weights. An image is a volume that is one pixel deep.
#pragma once

#include "cuda/support/channels.cuh"
#include "plans/sample.h"

namespace jaxops::cuda {

template <class Real>
struct Point {
  int32_t near[3] = {};
  Real fractions[3] = {}, scales[3] = {};

  // Points are numbered through the whole batch.
  __device__ __forceinline__ Point(const SamplePlan& plan, const SampleLevel& level,
                                   int64_t index) {
    const Real* coordinates = static_cast<const Real*>(plan.coordinates) + index * plan.axes;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis == 2 && plan.axes == 2) break;
      scales[axis] = plan.scale<Real>(level.sides[axis]);
      const Real position =
          plan.position<Real>(coordinates[axis], scales[axis], Real(level.sides[axis]));
      const Real whole = plan.nearest ? std::rint(position) : std::floor(position);
      near[axis] = int32_t(whole), fractions[axis] = plan.nearest ? 0 : position - whole;
    }
  }

  // -1 for a corner that is not read.
  __device__ __forceinline__ int32_t pixel(const SamplePlan& plan, const SampleLevel& level,
                                           int corner) const {
    bool is_read = corner == 0 || !plan.nearest;
    uint32_t pixel = 0;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      const uint32_t at = near[axis] + (corner >> axis & 1), side = level.sides[axis];
      is_read &= at < side;
      pixel = pixel * side + at;
    }
    return is_read ? level.first_pixel + int32_t(pixel) : -1;
  }

  __device__ __forceinline__ Real weight(int corner, int slope) const {
    Real product = 1;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      product *= axis_weight(corner >> axis & 1, slope >> axis & 1, fractions[axis], scales[axis]);
    }
    return product;
  }

  // The weights of `count` corners from `first` on, with the point's factors.
  template <int count>
  __device__ __forceinline__ void weigh(Real (&weights)[count], const SamplePlan& plan,
                                        int64_t index, int first) const {
    const auto* factors = static_cast<const Real*>(plan.factors);
#pragma unroll 1
    for (int term = 0; term < plan.term_count; ++term) {
      const Real factor = factors ? factors[index * plan.term_count + term] : Real(1);
#pragma unroll
      for (int i = 0; i < count; ++i) weights[i] += factor * weight(first + i, plan.slopes[term]);
    }
  }
};

// Calls `visit` with the number of channels that a thread takes, as a constant.
template <class T, class Result, class Visit>
void visit_pack(const SamplePlan& plan, Visit visit) {
  constexpr int count = kChannelPack<Sum<Result>>;
  const bool can_pack = plan.channels % count == 0 && is_aligned(plan.value, count * sizeof(T)) &&
                        is_aligned(plan.samples, count * sizeof(Result));
  can_pack ? visit(std::integral_constant<int, count>()) : visit(std::integral_constant<int, 1>());
}

}  // namespace jaxops::cuda
