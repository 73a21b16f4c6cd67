// Sorts a few thousand scores by counting, for each, the scores that come before it. The work is
// quadratic, but it is one launch that spreads over the whole GPU.
#include "cuda/kernels/nms/rounds.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

// A block ranks so many consecutive boxes, and its threads share out the scores to compare with.
constexpr int kRanked = 16;

struct RankParams {
  NmsPlan plan;
  Divider<int64_t> groups;  // of kRanked boxes, in an image
};

template <class Score>
__global__ void __launch_bounds__(kBlockThreads, sizeof(Score) == 4 ? 3 : 2)
    nms_rank_kernel(const __grid_constant__ RankParams p) {
  // For each warp, the scores ahead of each box, and last the scores that pass.
  __shared__ int32_t totals[kBlockThreads / kWarp][kRanked + 1];
  const NmsPlan& plan = p.plan;
  const int thread = threadIdx.x;

  for (int64_t job = blockIdx.x; job < plan.batch * p.groups.divisor; job += gridDim.x) {
    int64_t image = job;
    const int32_t first = int32_t(p.groups.split(image)) * kRanked;
    const Score* scores = static_cast<const Score*>(plan.scores) + image * plan.count;
    const Score floor = static_cast<const Score*>(plan.score_thresholds)[image];

    Score own[kRanked];
#pragma unroll
    for (int k = 0; k < kRanked; ++k) own[k] = scores[lesser(first + k, plan.count - 1)];
    int32_t counts[kRanked + 1] = {}, other = thread;
    // The lower index wins a tie. Ties among the block's own boxes are counted at the end.
#pragma unroll 4
    for (; other < first; other += kBlockThreads) {
      const Score score = scores[other];
      counts[kRanked] += score > floor;
#pragma unroll
      for (int k = 0; k < kRanked; ++k) counts[k] += score >= own[k];
    }
#pragma unroll 4
    for (; other < plan.count; other += kBlockThreads) {
      const Score score = scores[other];
      counts[kRanked] += score > floor;
#pragma unroll
      for (int k = 0; k < kRanked; ++k) counts[k] += score > own[k];
    }

    __syncthreads();
#pragma unroll
    for (int k = 0; k <= kRanked; ++k) {
      const int32_t total = sum_over_warp(counts[k]);
      if (thread % kWarp == 0) totals[thread / kWarp][k] = total;
    }
    __syncthreads();

    const int32_t index = first + thread;
    if (thread >= kRanked || index >= plan.count) continue;
    const Score score = scores[index];
    int32_t rank = 0, passing = 0;
    for (const auto& of_warp : totals) rank += of_warp[thread], passing += of_warp[kRanked];
#pragma unroll
    for (int k = 0; k < kRanked; ++k) rank += k < thread && own[k] == score;
    int32_t* order = RoundState{plan, image}.own_order();
    if (score > floor) order[rank] = index;
    if (index >= passing) order[index] = -1;
  }
}

}  // namespace

void rank_candidates(const NmsPlan& plan, cudaStream_t stream) {
  const int64_t groups = ceil_div(plan.count, kRanked);
  visit_wide(plan.score_dtype, [&](auto score) {
    launch_blocks(nms_rank_kernel<decltype(score)>, plan.batch * groups, kBlockThreads, stream,
                  RankParams{plan, Divider<int64_t>(groups)});
  });
}

}  // namespace jaxops::cuda
