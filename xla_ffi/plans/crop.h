// The plan for zeroing masks outside their windows.
#pragma once

#include "common/scene.h"

namespace jaxops {

struct CropPlan {
  Scene scene;
  Layout layout;
  int element_bytes;
  const void* masks;
  void* result;
};

CropPlan plan_crop(const Call& call);

}  // namespace jaxops
