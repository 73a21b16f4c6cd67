// Where the pixels of a bilinear resize sample their source.
#pragma once

#include <cmath>

#include "common/portable.h"

namespace jaxops {

// An output pixel is `first + weight * (second - first)` of two pixels of the grid.
template <class Real>
struct Tap {
  int32_t first, second;
  Real weight;
};

// Bilinear sampling along one axis: [from, to) of a grid is stretched over `outputs` pixels.
template <class Real>
struct Sampler {
  Real from, to;
  int32_t grid, outputs;

  // Never decreases with `output`.
  JAXOPS_INLINE Tap<Real> tap(int32_t output) const {
    // Dividing last keeps a sample that falls on a pixel centre exact, with a weight of 0.
    Real position = from + (Real(output) + Real(0.5)) * (to - from) / Real(outputs) - Real(0.5);
    position = clip(position, Real(floor(from)), Real(ceil(to) - 1));
    position = clip(position, Real(0), Real(grid - 1));
    const int32_t first = int32_t(lesser<int64_t>(int64_t(position), grid - 1));
    const Real weight = position - Real(first);
    return {first, weight > 0 ? lesser(first + 1, grid - 1) : first, weight};
  }
};

}  // namespace jaxops
