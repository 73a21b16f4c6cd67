// Whether a call's channels can be moved in packs.
#pragma once

#include "cuda/support/channels.cuh"
#include "plans/roi_align.h"

namespace jaxops::cuda {

template <class T, class Pooled>
bool can_pack(const RoiPlan& plan) {
  constexpr int count = kChannelPack<Sum<Pooled>>;
  bool aligned = plan.channels % count == 0 && is_aligned(plan.pooled, count * sizeof(Pooled));
  for (int level = 0; level < plan.level_count; ++level) {
    aligned &= is_aligned(plan.levels[level].data, count * sizeof(T));
  }
  return aligned;
}

}  // namespace jaxops::cuda
