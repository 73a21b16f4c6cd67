// A list of masks in the compact form that is compared, in the workspace.
#pragma once

#include <cuda_runtime.h>

#include "plans/mask_iou.h"

namespace jaxops::cuda {

struct CompactList {
  MaskList list;
  MaskSummary* summaries;
  uint32_t* kept;

  __device__ __forceinline__ uint32_t* words(int64_t mask) const {
    return kept + mask * list.kept_numbers();
  }
  __device__ __forceinline__ Span* spans(int64_t mask) const {
    return reinterpret_cast<Span*>(words(mask));
  }

  __device__ __forceinline__ MaskWords dense(int64_t mask) const {
    return {words(mask), 0, 0, list.width};
  }
};

// Fills in the summaries, and the words or the spans, of so many masks.
void compact(const CompactList& to, int64_t masks, cudaStream_t stream);

}  // namespace jaxops::cuda
