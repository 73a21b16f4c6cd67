// The plan for the run lengths of dense masks.
#pragma once

#include "common/canvas.h"

namespace jaxops {

struct EncodeRlePlan {
  DType dtype;
  const void* masks;
  Canvas canvas;
};

EncodeRlePlan plan_encode_rle(const Call& call);

}  // namespace jaxops
