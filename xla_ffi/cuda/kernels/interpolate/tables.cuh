// Each line's run and weights, worked out once by a first launch.
//
// Either every run has at most four taps, or every tap is in at most four runs. So four weights for
// each line, or else for each tap, hold them all, and no thread has to walk a long run.
#pragma once

#include <cuda_runtime.h>

#include "plans/interpolate.h"

namespace jaxops::cuda {

struct alignas(16) LineRun {
  int32_t begin;  // from the start of the input
  int32_t count;  // negative for a line outside the image
  int32_t first_weight, weight_step;
};

template <class Real>
struct AxisTable {
  LineRun* runs;
  Real* weights;
  // From one image to the next. They are 0 where all images share a table.
  int32_t runs_pitch, weights_pitch;

  template <class Index>
  __device__ __forceinline__ LineRun run_of(Index image, Index line) const {
    const uint4 words = __ldg(reinterpret_cast<const uint4*>(runs + (image * runs_pitch + line)));
    return {int32_t(words.x), int32_t(words.y), int32_t(words.z), int32_t(words.w)};
  }

  template <class Index>
  __device__ __forceinline__ const Real* weights_of(Index image, const LineRun& run) const {
    return weights + (image * weights_pitch + run.first_weight);
  }
};

template <class Real>
struct ResizeTables {
  AxisTable<Real> axes[2];
};

template <class Real>
ResizeTables<Real> tabulate(const InterpolatePlan& plan, const InterpolateLayout<ExactSize>& layout,
                            cudaStream_t stream);

}  // namespace jaxops::cuda
