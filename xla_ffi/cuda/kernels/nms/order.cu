// Puts the candidates in order. Up to some thousands of scores are ranked by counting, for each,
// the scores that come before it. That work is quadratic, but it is one launch that spreads over
// the whole GPU. More are sorted.
#include "cuda/kernels/nms/state.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/radix_sort.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

struct OrderParams {
  NmsPlan plan;
  Keyed* order;
  Divider<int64_t> jobs;  // of an image
  int word;               // of the scores' bits, that is being sorted by

  template <class Score>
  __device__ __forceinline__ const Score* scores_of(int64_t image) const {
    return static_cast<const Score*>(plan.scores) + image * plan.count;
  }

  template <class Score>
  __device__ __forceinline__ Score floor_of(int64_t image) const {
    return static_cast<const Score*>(plan.score_thresholds)[image];
  }

  // Each box of an image calls this once, and between them they write its whole order.
  __device__ __forceinline__ void place(int64_t image, int32_t index, bool passes, int32_t rank,
                                        int32_t passing) const {
    if (passes) order[image * plan.count + rank].value = index;
    if (index >= passing) order[image * plan.count + index].value = -1;
  }
};

// A thread ranks one of a few boxes.
template <class Score>
__global__ void __launch_bounds__(kBlockThreads)
    nms_rank_few_kernel(const __grid_constant__ OrderParams p) {
  for (int64_t item = first_item<int64_t>(); item < p.plan.batch * p.plan.count;
       item += item_stride<int64_t>()) {
    int64_t image = item;
    const auto index = int32_t(p.jobs.split(image));
    const Score* scores = p.scores_of<Score>(image);
    const Score own = scores[index], floor = p.floor_of<Score>(image);
    int32_t rank = 0, passing = 0;
#pragma unroll 8
    for (int32_t other = 0; other < p.plan.count; ++other) {
      const Score score = scores[other];
      passing += score > floor;
      rank += other < index ? score >= own : score > own;
    }
    p.place(image, index, own > floor, rank, passing);
  }
}

// A block ranks so many consecutive boxes, and its threads share out the scores to compare with.
constexpr int kRanked = 16;

template <class Score>
__global__ void __launch_bounds__(kBlockThreads, sizeof(Score) == 4 ? 3 : 2)
    nms_rank_kernel(const __grid_constant__ OrderParams p) {
  // For each warp, the scores ahead of each box, and last the scores that pass.
  __shared__ int32_t totals[kBlockThreads / kWarp][kRanked + 1];
  const NmsPlan& plan = p.plan;
  const int thread = threadIdx.x;

  for (int64_t job = blockIdx.x; job < plan.batch * p.jobs.divisor; job += gridDim.x) {
    int64_t image = job;
    const int32_t first = int32_t(p.jobs.split(image)) * kRanked;
    const Score* scores = p.scores_of<Score>(image);
    const Score floor = p.floor_of<Score>(image);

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
      const int32_t total = warp_sum(counts[k]);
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
    p.place(image, index, score > floor, rank, passing);
  }
}

// Gives each place of the order one word of a key that rises as the score falls. For the lowest
// word, the places are still those of the boxes.
template <class Score>
__global__ void __launch_bounds__(kBlockThreads)
    nms_keys_kernel(const __grid_constant__ OrderParams p) {
  using Bits = std::conditional_t<sizeof(Score) == 4, uint32_t, uint64_t>;
  constexpr Bits kMagnitude = ~Bits(0) >> 1;
  for (int64_t item = first_item<int64_t>(); item < p.plan.batch * p.plan.count;
       item += item_stride<int64_t>()) {
    int64_t image = item;
    const auto place = int32_t(p.jobs.split(image));
    const int32_t index = p.word == 0 ? place : p.order[item].value;
    const Score given = p.scores_of<Score>(image)[greater(index, 0)];
    const Score score = given == 0 ? 0 : given;  // -0 ties with 0
    Bits bits;
    memcpy(&bits, &score, sizeof bits);
    bits ^= bits > kMagnitude ? 0 : kMagnitude;
    const bool passes = index >= 0 && score > p.floor_of<Score>(image);
    p.order[item] = passes ? Keyed{uint32_t(bits >> 32 * p.word), index} : Keyed{UINT32_MAX, -1};
  }
}

}  // namespace

void order_candidates(const NmsPlan& plan, const Workspace& workspace, cudaStream_t stream) {
  const NmsLayout<ExactSize> layout(plan.count, plan.chunk);
  const int64_t boxes = plan.batch * plan.count;
  OrderParams p{plan, workspace.part<Keyed>(layout.order), Divider<int64_t>(plan.count), 0};
  visit_wide(plan.score_dtype, [&]<class Score>(Score) {
    if (plan.count <= kFewNmsBoxes) {
      launch_items(nms_rank_few_kernel<Score>, boxes, stream, p);
    } else if (boxes <= kMostRankedPairs / plan.count) {
      p.jobs = Divider<int64_t>(ceil_div(plan.count, kRanked));
      launch_blocks(nms_rank_kernel<Score>, plan.batch * p.jobs.divisor, kBlockThreads, stream, p);
    } else {
      static_assert(32 / kDigitBits % 2 == 0, "the sort must leave the order where it was");
      const RadixSort sort(workspace, layout.sort, plan.batch, plan.count);
      for (p.word = 0; p.word < int(sizeof(Score) / 4); ++p.word) {
        launch_items(nms_keys_kernel<Score>, boxes, stream, p);
        sort(p.order, 32, stream);
      }
    }
  });
}

}  // namespace jaxops::cuda
