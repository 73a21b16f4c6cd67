// What the launches of one call pass to each other, in its workspace.
#pragma once

#include <cuda_runtime.h>

#include "plans/nms.h"

namespace jaxops::cuda {

struct NmsState {
  // For each image, the values are the boxes that pass the score threshold from the best to the
  // worst, and then -1.
  Keyed* order;
  int32_t* kept_counts;  // two for each image
  unsigned* overlaps;
};

// One image's part of the state.
struct ImageState {
  const NmsPlan& plan;
  const NmsState& state;
  int64_t image;

  __device__ __forceinline__ int32_t* indices() const {
    return plan.indices + image * plan.max_output;
  }

  // The box at a place in the order, or -1 after the last candidate.
  __device__ __forceinline__ int32_t candidate_at(int64_t place) const {
    return place < plan.count ? state.order[image * plan.count + place].value : -1;
  }

  // Rounds use the counts in turn, so that a launch never writes the one that it reads.
  __device__ __forceinline__ int32_t kept_before(int32_t round) const {
    return round == 0 ? 0 : state.kept_counts[2 * image + round % 2];
  }
  __device__ __forceinline__ void set_kept_after(int32_t round, int32_t kept) const {
    state.kept_counts[2 * image + (round + 1) % 2] = kept;
  }

  // Four words with a bit for each box of a group that would suppress the chunk's candidate
  // `row`. The first kKeptGroups groups are of boxes kept in earlier rounds, and the others are
  // the tiles of the chunk itself.
  __device__ __forceinline__ unsigned* overlaps(int group, int32_t row) const {
    return state.overlaps +
           4 * ((image * NmsRounds::groups(plan.chunk) + group) * plan.chunk + row);
  }
};

// Writes the order, which lies in `workspace`.
void order_candidates(const NmsPlan& plan, const Workspace& workspace, cudaStream_t stream);

void suppress_in_rounds(const NmsPlan& plan, const NmsState& state, cudaStream_t stream);

}  // namespace jaxops::cuda
