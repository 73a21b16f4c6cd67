// The plan for turning logits into binary masks at another size.
#pragma once

#include "common/bilinear.h"
#include "common/canvas.h"

namespace jaxops {

struct DecodePlan {
  Scene scene;  // at the size of the prototypes
  int64_t channels;
  DType dtype;
  const void *protos, *coeffs;
  const void* source;  // [batch, 4] in the type of sums, or null for the whole grid
  bool crop_before, sigmoid;
  double threshold;
  Canvas canvas;

  // Returns false for a source rectangle that is not finite, which selects nothing.
  template <class Real>
  JAXOPS_INLINE bool samplers(int64_t image, Sampler<Real>& x, Sampler<Real>& y) const {
    const ImageSize size = canvas.image_size(image);
    x = {0, Real(scene.width), scene.width, size.width};
    y = {0, Real(scene.height), scene.height, size.height};
    if (!source) return true;
    const Real* corners = static_cast<const Real*>(source) + 4 * image;
    x.from = corners[0], y.from = corners[1], x.to = corners[2], y.to = corners[3];
    return all_finite(x.from, x.to, y.from, y.to);
  }
};

DecodePlan plan_decode(const Call& call);
DecodePlan plan_decode_with_sizes(const Call& call);

}  // namespace jaxops
