// Suppression without rounds, which suits a batch that has an image for every multiprocessor.
// A block takes an image, and its sorted candidates a chunk at a time, one to a thread. A chunk is
// first tested against the boxes kept so far. Its warps then decide in turn, and each one's kept
// boxes suppress candidates of those after it.
#include "cuda/kernels.h"
#include "cuda/kernels/nms/entry.cuh"
#include "cuda/kernels/nms/state.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/stream_memory.h"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kChunk = kBlockThreads;

struct BlockParams {
  NmsPlan plan;
  NmsState state;
};

template <class Real>
__global__ void __launch_bounds__(kChunk, 2) nms_kernel(const __grid_constant__ BlockParams p) {
  __shared__ Entry<Real> entries[kChunk];
  __shared__ unsigned chosen[kChunk / kWarp];  // by each warp
  const NmsPlan& plan = p.plan;
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;

  for (int64_t image = blockIdx.x; image < plan.batch; image += gridDim.x) {
    const int64_t first = image * plan.count;
    const Real threshold = static_cast<const Real*>(plan.iou_thresholds)[image];
    const ImageState state{plan, p.state, image};
    int32_t* indices = state.indices();
    const auto entry_of = [&](int32_t index) { return Entry<Real>::of(plan, first + index); };

    int32_t kept = 0;
    for (int32_t start = 0; kept < plan.max_output && state.candidate_at(start) >= 0;
         start += kChunk) {
      const int32_t index = state.candidate_at(start + thread);
      const Entry<Real> own = index >= 0 ? entry_of(index) : Entry<Real>{};
      bool alive = index >= 0 && own.box.is_finite();
      const auto loses_to = [&](const Entry<Real>& other) {
        return other.suppresses(own, threshold);
      };
      for (int32_t base = 0; base < kept; base += kChunk) {
        __syncthreads();
        if (base + thread < kept) entries[thread] = entry_of(indices[base + thread]);
        __syncthreads();
        for (int i = 0; alive && i < lesser(kChunk, kept - base); ++i)
          alive = !loses_to(entries[i]);
      }
      __syncthreads();
      entries[thread] = own;
      __syncthreads();

      unsigned rivals = 0;  // earlier lanes of this warp that would suppress this one
      for (int i = 0; alive && i < lane; ++i)
        rivals |= unsigned(loses_to(entries[warp * kWarp + i])) << i;
      for (int turn = 0; turn < kChunk / kWarp && start + turn * kWarp < plan.count; ++turn) {
        if (warp == turn) {
          // The lowest live lane that has not yet had its say is kept.
          unsigned live = __ballot_sync(kWholeWarp, alive);
          for (unsigned waiting = live; waiting; waiting &= (waiting - 1) & live) {
            alive &= !(rivals & waiting & (0u - waiting));
            live = __ballot_sync(kWholeWarp, alive);
          }
          const int32_t place = kept + __popc(live & ((1u << lane) - 1));
          if (alive && place < plan.max_output) indices[place] = index;
          if (lane == 0) chosen[turn] = live;
        }
        __syncthreads();
        kept = lesser(kept + __popc(chosen[turn]), plan.max_output);
        for (unsigned rest = chosen[turn]; warp > turn && alive && rest; rest &= rest - 1) {
          alive = !loses_to(entries[turn * kWarp + __popc((rest - 1) & ~rest)]);
        }
      }
    }
    for (int32_t i = thread; i < plan.max_output; i += kChunk) {
      if (i >= kept) indices[i] = -1;
      plan.valid[image * plan.max_output + i] = i < kept;
    }
  }
}

}  // namespace

void run(const NmsPlan& plan, cudaStream_t stream) {
  if (plan.batch == 0 || plan.max_output == 0) return;
  const HeldWorkspace workspace(plan.workspace, stream);
  const NmsLayout<ExactSize> layout(plan.count, plan.chunk);
  const NmsState state{workspace.part<Keyed>(layout.order),
                       workspace.part<int32_t>(layout.kept_counts),
                       workspace.part<unsigned>(layout.overlaps)};
  order_candidates(plan, workspace, stream);
  if (plan.chunk > 0) return suppress_in_rounds(plan, state, stream);
  visit_wide(plan.box_dtype, [&](auto real) {
    launch_blocks(nms_kernel<decltype(real)>, plan.batch, kChunk, stream, BlockParams{plan, state});
  });
}

}  // namespace jaxops::cuda
