// The plan for stretching small masks of probabilities over their boxes.
#pragma once

#include "common/bilinear.h"
#include "common/canvas.h"

namespace jaxops {

// Sampling along one axis: a mask of `size` pixels, with zeros beyond it, covers [low, high).
template <class Real>
struct BoxSampler {
  Real low, high;
  int32_t size;

  JAXOPS_INLINE bool covers_anything() const { return high - low > 0 && all_finite(high - low); }

  // Pixels are counted from 1, so that 0 and `size + 1` are the zeros on either side.
  JAXOPS_INLINE Tap<Real> tap(int32_t output) const {
    Real position = (Real(output) + Real(0.5) - low) / (high - low) * Real(size) - Real(0.5);
    position = clip(position, Real(-1), Real(size));
    const Real below = floor(position), weight = position - below;
    const int32_t first = lesser(int32_t(below), size) + 1;
    return {first, lesser(first + (weight > 0), size + 1), weight};
  }

  // Bounds on the outputs that sample any of the mask, within [0, outputs].
  JAXOPS_INLINE int32_t begin(int32_t outputs) const { return bounded(low - margin(), outputs); }
  JAXOPS_INLINE int32_t end(int32_t outputs) const { return bounded(high + margin(), outputs); }

 private:
  // Twice what is needed, which leaves room for any rounding.
  JAXOPS_INLINE Real margin() const { return (high - low) / Real(size) + 2; }

  JAXOPS_INLINE static int32_t bounded(Real edge, int32_t outputs) {
    return lesser(int32_t(clip(edge, Real(0), Real(outputs))), outputs);
  }
};

struct PastePlan {
  DType dtype;
  const void* masks;
  int32_t mask_height, mask_width;
  const void* boxes;  // in the type of sums
  double threshold;   // positive
  Canvas canvas;

  // Sets the samplers of an instance, and gives the part of `bounds` that it may cover.
  template <class Real>
  JAXOPS_INLINE Window samplers(int64_t instance, Window bounds, BoxSampler<Real>& x,
                                BoxSampler<Real>& y) const {
    const Real* box = static_cast<const Real*>(boxes) + 4 * instance;
    x = {box[0], box[2], mask_width}, y = {box[1], box[3], mask_height};
    if (!x.covers_anything() || !y.covers_anything() || !mask_width || !mask_height) return {};
    return Window{x.begin(bounds.x2), y.begin(bounds.y2), x.end(bounds.x2), y.end(bounds.y2)}
        .within(bounds);
  }
};

PastePlan plan_paste(const Call& call);

}  // namespace jaxops
