// The CUDA kernels. Each enqueues work on XLA's stream, and does not wait. Only a retired target,
// or a call whose buffers overlap, allocates.
#pragma once

#include <cuda_runtime.h>

#include "targets.h"

namespace jaxops::cuda {

#define JAXOPS_DECLARE(name, planner) void run(const PlanOf<planner>& plan, cudaStream_t stream);
JAXOPS_TARGETS(JAXOPS_DECLARE)
#undef JAXOPS_DECLARE

// `target` indexes kTargets. The call's buffers may overlap.
void run_target(size_t target, Call& call, cudaStream_t stream);

}  // namespace jaxops::cuda
