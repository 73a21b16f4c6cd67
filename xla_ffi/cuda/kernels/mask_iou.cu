// The IoU of masks. One or more warps count the shared pixels of each pair, and add them up as
// integers in the result's own memory. A last launch turns the counts into quotients.
#include "cuda/kernels.h"
#include "cuda/kernels/mask_iou/compact.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {
namespace {

struct PairParams {
  CompactList a, b;
  const uint8_t* crowd;
  int32_t* shared;
  int64_t pairs, warps;
  int group_pairs;
  Divider<int64_t> sharers, columns, rows;  // the warps of a group, and the sides of the result
};

// The places of a pair's masks in their lists.
struct Pair {
  int64_t a, b;

  __device__ __forceinline__ Pair(const PairParams& p, int64_t flat) : a(flat) {
    b = p.columns.split(a);
    b += p.rows.quotient(a) * p.columns.divisor;
  }
};

// A thread's part of a pair: the items from `first`, in steps of `stride`.
struct Share {
  uint32_t first, stride;
};

// Each of these counts a share of the pixels of both masks, which all lie in `box`.

__device__ __forceinline__ int32_t shared_by_words(MaskWords a, MaskWords b, Window box,
                                                   Share share) {
  const uint32_t width = box.x2 - box.x1, top = box.y1 / kWordRows;
  const uint32_t words = ((box.y2 - 1) / kWordRows + 1 - top) * width;
  int32_t shared = 0;
#pragma unroll 4
  for (uint32_t word = share.first; word < words; word += share.stride) {
    const int32_t x = box.x1 + word % width, row = top + word / width;
    shared += __popc(*a.at(x, row) & *b.at(x, row));
  }
  return shared;
}

__device__ __forceinline__ int32_t shared_by_mix(MaskSpans a, MaskWords b, Window box,
                                                 int32_t height, Share share) {
  int32_t shared = 0;
#pragma unroll 1
  for (uint32_t x = box.x1 + share.first; x < uint32_t(box.x2); x += share.stride) {
    int32_t first = a.first_after(x * height + box.y1);
    shared += a.shared_in_column(b, x, box, height, first);
  }
  return shared;
}

__device__ __forceinline__ int32_t ones_before(MaskSpans mask, int32_t position) {
  const Span span = mask.spans[lesser(mask.first_after(position), mask.count - 1)];
  return span.before + (clip(position, span.start, span.end) - span.start);
}

__device__ __forceinline__ int32_t shared_by_spans(MaskSpans a, MaskSpans b, Window box,
                                                   int32_t height, Share share) {
  int32_t shared = 0;
#pragma unroll 1
  for (uint32_t i = a.first_after(box.x1 * height) + share.first; i < uint32_t(a.count);
       i += share.stride) {
    const Span span = a.spans[i];
    if (span.start >= box.x2 * height) break;
    shared += ones_before(b, span.end) - ones_before(b, span.start);
  }
  return shared;
}

__device__ __forceinline__ int32_t shared_by_pair(const PairParams& p, Pair pair, Share share) {
  const MaskSummary &a = p.a.summaries[pair.a], &b = p.b.summaries[pair.b];
  const Window box = a.meeting(b);
  const MaskSpans a_spans{p.a.spans(pair.a), a.spans}, b_spans{p.b.spans(pair.b), b.spans};
  const bool is_a_encoded = p.a.list.is_encoded;
  if (is_a_encoded != p.b.list.is_encoded) {
    return shared_by_mix(is_a_encoded ? a_spans : b_spans,
                         is_a_encoded ? p.b.dense(pair.b) : p.a.dense(pair.a), box, a.height,
                         share);
  }
  return is_a_encoded ? shared_by_spans(a_spans, b_spans, box, a.height, share)
                      : shared_by_words(p.a.dense(pair.a), p.b.dense(pair.b), box, share);
}

// Each lane tests the boxes of one pair of a group, and the warp then counts those that meet.
__global__ void __launch_bounds__(kBlockThreads, 4)
    count_shared_kernel(const __grid_constant__ PairParams p) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.warps; item += warp_item_stride()) {
    int64_t group = item;
    const Share share{uint32_t(p.sharers.split(group)) * kWarp + lane,
                      uint32_t(p.sharers.divisor) * kWarp};
    const int64_t first = group * p.group_pairs;
    bool meets = false;
    if (lane < p.group_pairs && first + lane < p.pairs) {
      const Pair own(p, first + lane);
      meets = !p.a.summaries[own.a].meeting(p.b.summaries[own.b]).empty();
    }
#pragma unroll 1
    for (unsigned left = __ballot_sync(kWholeWarp, meets); left; left &= left - 1) {
      const int64_t flat = first + __ffs(left) - 1;
      const int32_t shared = warp_sum(shared_by_pair(p, Pair(p, flat), share));
      if (lane == 0 && shared) atomicAdd(p.shared + flat, shared);
    }
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    mask_iou_kernel(const __grid_constant__ PairParams p) {
  for (int64_t flat = first_item<int64_t>(); flat < p.pairs; flat += item_stride<int64_t>()) {
    const Pair pair(p, flat);
    const float iou =
        iou_of(p.a.summaries[pair.a], p.b.summaries[pair.b], p.shared[flat], p.crowd[pair.b]);
    p.shared[flat] = __float_as_int(iou);
  }
}

}  // namespace

void run(const MaskIouPlan& plan, cudaStream_t stream) {
  const int64_t pairs = plan.batch * plan.a.masks * plan.b.masks;
  if (pairs == 0) return;
  require(plan.workspace.data, "the CUDA kernels need a workspace");
  const auto layout = plan.layout();
  const auto compacted = [&](const MaskList& list, int side) {
    const CompactList to{list, plan.workspace.part<MaskSummary>(layout.summaries[side]),
                         plan.workspace.part<uint32_t>(layout.kept[side])};
    compact(to, plan.batch * list.masks, stream);
    return to;
  };
  const CompactList a = compacted(plan.a, 0), b = plan.a == plan.b ? a : compacted(plan.b, 1);

  // A few pairs of large masks are split among enough warps to fill a GPU. Very many share them.
  const int64_t longest = greater(plan.a.kept_numbers(), plan.b.kept_numbers());
  const int64_t sharers = lesser(ceil_div(kThreadsToFill, pairs * kWarp), longest / kWarp + 1);
  const int group_pairs = int(clip<int64_t>(pairs * 4 / kThreadsToFill, 1, kWarp));
  const PairParams p{a,
                     b,
                     plan.crowd,
                     reinterpret_cast<int32_t*>(plan.ious),
                     pairs,
                     ceil_div(pairs, group_pairs) * sharers,
                     group_pairs,
                     Divider<int64_t>(sharers),
                     Divider<int64_t>(plan.b.masks),
                     Divider<int64_t>(plan.a.masks)};
  zero_async(plan.ious, pairs * sizeof(float), stream);
  launch_items(count_shared_kernel, p.warps * kWarp, stream, p);
  launch_items(mask_iou_kernel, pairs, stream, p);
}

}  // namespace jaxops::cuda
