// The plan for the run lengths of dense masks.
#pragma once

#include "common/canvas.h"

namespace jaxops {

struct EncodeRlePlan {
  static constexpr int32_t kMaxParts = 256;

  DType dtype;
  const void* masks;
  Canvas canvas;

  // CUDA splits each mask's columns into so many parts, and keeps two words for each, or null.
  int32_t parts = 1;
  int32_t* tallies = nullptr;
};

EncodeRlePlan plan_encode_rle(const Call& call);
EncodeRlePlan plan_encode_rle_in_parts(const Call& call);

}  // namespace jaxops
