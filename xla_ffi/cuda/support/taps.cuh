// Bilinear sampling, tabulated along one axis of a tile.
#pragma once

#include <cuda_runtime.h>

#include "common/bilinear.h"

namespace jaxops::cuda {

// The taps of a tile along one axis, and the grid pixels ("samples") that they read: the
// whole span if that is short, and otherwise two for each output.
template <class Real, int outputs>
struct TileTaps {
  Tap<Real> taps[outputs];

  __device__ __forceinline__ int32_t span() const {
    return taps[outputs - 1].second - taps[0].first + 1;
  }
  __device__ __forceinline__ bool dense() const { return span() <= 2 * outputs; }
  __device__ __forceinline__ int samples() const { return lesser(span(), 2 * outputs); }

  __device__ __forceinline__ int32_t pixel_of(int sample) const {
    if (dense()) return taps[0].first + sample;
    return sample % 2 ? taps[sample / 2].second : taps[sample / 2].first;
  }

  // The tap of `output`, in samples.
  __device__ __forceinline__ Tap<Real> sampled(int output) const {
    const Tap<Real> tap = taps[output];
    if (dense()) return {tap.first - taps[0].first, tap.second - taps[0].first, tap.weight};
    return {2 * output, 2 * output + 1, tap.weight};
  }
};

}  // namespace jaxops::cuda
