// The kernel for the usual pads and slices.
#pragma once

#include <cuda_runtime.h>

#include "plans/remap.h"

namespace jaxops::cuda {

// Returns false, and launches nothing, for a plan that the general kernel must take or does better.
bool try_remap_by_element(const RemapPlan& plan, cudaStream_t stream);

}  // namespace jaxops::cuda
