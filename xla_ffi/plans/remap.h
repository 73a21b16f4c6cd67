// The plan for the gather that pads and slices.
#pragma once

#include "common/index_map.h"

namespace jaxops {

// result[o] = source[map(o)], or the fill.
struct RemapPlan {
  IndexMap map;
  int element_bytes;
  const void* source;
  const void* fill;  // one element for each example, or null for zero
  void* result;
};

RemapPlan plan_remap(const Call& call);

}  // namespace jaxops
