// One image's part of the workspace, for suppression in rounds.
#pragma once

#include <cuda_runtime.h>

#include "plans/nms.h"

namespace jaxops::cuda {

// The first row has two counts of kept boxes, and room to align what follows it to 16 bytes. Then
// come the strikes, and last the order of the candidates, unless that is an operand.
struct RoundState {
  const NmsPlan& plan;
  int64_t image;

  __device__ __forceinline__ int32_t* words() const {
    return plan.workspace.words + image * plan.workspace.words_per_image;
  }

  __device__ __forceinline__ int32_t* indices() const {
    return plan.indices + image * plan.max_output;
  }

  // Rounds use the counts in turn, so that a launch never writes the one that it reads.
  __device__ __forceinline__ int32_t kept_before(int32_t round) const {
    return round == 0 ? 0 : words()[round % 2];
  }
  __device__ __forceinline__ void set_kept_after(int32_t round, int32_t kept) const {
    words()[(round + 1) % 2] = kept;
  }

  // Four words with a bit for each box of a group that would strike out the chunk's candidate
  // `row`. The first kKeptGroups groups are of boxes kept in earlier rounds, and the others are
  // the tiles of the chunk itself.
  __device__ __forceinline__ unsigned* strikes(int group, int32_t row) const {
    int32_t* second_row = words() + plan.workspace.chunk;
    second_row -= reinterpret_cast<uintptr_t>(second_row) % 16 / sizeof(int32_t);
    return reinterpret_cast<unsigned*>(second_row) + 4 * (group * plan.workspace.chunk + row);
  }

  __device__ __forceinline__ int32_t* own_order() const {
    const int32_t chunk = plan.workspace.chunk;
    return words() + (1 + (chunk + NmsWorkspace::kKeptGroups * NmsWorkspace::kTile) / 32) * chunk;
  }

  // The box at a place in the order, or a negative number after the last candidate.
  __device__ __forceinline__ int32_t candidate_at(int64_t place) const {
    if (place >= plan.count) return -1;
    const int32_t index = (plan.order ? plan.order + image * plan.count : own_order())[place];
    return index < plan.count ? index : -1;
  }
};

// Writes `own_order`: the boxes that pass the score threshold from the best to the worst, then -1.
void rank_candidates(const NmsPlan& plan, cudaStream_t stream);

void suppress_in_rounds(const NmsPlan& plan, cudaStream_t stream);

}  // namespace jaxops::cuda
