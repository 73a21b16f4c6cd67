// The plan for turning logits into binary masks at another size, and its resampling geometry.
#pragma once

#include <cmath>

#include "common/crop_plan.h"

namespace jaxops {

enum class DecodeOutput { kBool, kPacked, kLabels };

// An output pixel is `first + weight * (second - first)` of two prototype pixels.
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

struct DecodePlan {
  Scene scene;  // at the size of the prototypes
  int64_t channels;
  DType dtype;
  const void *protos, *coeffs;
  const void* source;     // [batch, 4] in the type of sums, or null for the whole grid
  int32_t height, width;  // of the output
  bool crop_before, sigmoid;
  double threshold;
  DecodeOutput output;
  void* result;
  int64_t result_bytes;

  JAXOPS_INLINE int64_t row_bytes() const {
    if (output == DecodeOutput::kPacked) return (width + 7) / 8;
    return output == DecodeOutput::kBool ? width : int64_t(width) * 4;
  }

  // Returns false for a source rectangle that is not finite, which selects nothing.
  template <class Real>
  JAXOPS_INLINE bool samplers(int64_t image, Sampler<Real>& x, Sampler<Real>& y) const {
    x = {0, Real(scene.width), scene.width, width};
    y = {0, Real(scene.height), scene.height, height};
    if (!source) return true;
    const Real* corners = static_cast<const Real*>(source) + 4 * image;
    x.from = corners[0], y.from = corners[1], x.to = corners[2], y.to = corners[3];
    return x.from * 0 + x.to * 0 + y.from * 0 + y.to * 0 == 0;
  }
};

DecodePlan plan_decode(const Call& call);

}  // namespace jaxops
