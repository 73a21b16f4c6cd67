// The CUDA kernels. Each enqueues work on XLA's stream, and neither allocates nor waits.
#pragma once

#include "common/targets.h"
#include "cuda/runtime.h"

namespace jaxops::cuda {

void run(const CropPlan& plan, cudaStream_t stream);
void run(const RemapPlan& plan, cudaStream_t stream);
void run(const FoldPlan& plan, cudaStream_t stream);
void run(const UpdatePlan& plan, cudaStream_t stream);
void run(const MaskPlan& plan, cudaStream_t stream);
void run(const DecodePlan& plan, cudaStream_t stream);

inline void run_plan(const Plan& plan, cudaStream_t stream) {
  std::visit([&](const auto& specific) { run(specific, stream); }, plan);
}

}  // namespace jaxops::cuda
