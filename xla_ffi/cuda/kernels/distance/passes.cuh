// The passes of the distance transform.
//
// Each pass leaves its squares with the next pass's axis contiguous, so that the many reads of that
// pass are along lines. The last leaves the distances in the order of the mask.
#pragma once

#include "cuda/support/divider.cuh"
#include "cuda/support/warp.cuh"
#include "plans/distance.h"

namespace jaxops::cuda {

// The axes of a volume in memory, the slowest first.
struct AxisOrder {
  int axes[3];

  int32_t stride_of(int axis, const DistancePlan& plan) const {
    const int32_t row = plan.side(axes[2]);
    return axis == axes[2] ? 1 : axis == axes[1] ? row : row * plan.side(axes[1]);
  }
};

struct PassResult {
  float* data;
  AxisOrder order;
  bool is_last;  // and so takes the roots
};

// The squared distance to the nearest zero along `axis`.
void scan_lines(const DistancePlan& plan, int axis, void* words, PassResult result,
                cudaStream_t stream);

// The envelope along the contiguous axis of `squares`, which has under 2^16 pixels.
void lower_lines(const DistancePlan& plan, const float* squares, AxisOrder order, uint16_t* nearest,
                 PassResult result, cudaStream_t stream);

}  // namespace jaxops::cuda
