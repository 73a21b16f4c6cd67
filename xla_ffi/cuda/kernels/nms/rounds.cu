// Suppression that spreads one image over the GPU. A round takes a chunk of the sorted candidates,
// in two launches. The first tests each of them against the boxes kept so far and against the
// candidates before it, and stores the outcomes as bits. The second decides from those bits alone.
// Once an image has its result, its blocks in later rounds return at once.
#include "cuda/kernels/nms/entry.cuh"
#include "cuda/kernels/nms/state.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kTile = NmsRounds::kTile, kKeptGroups = NmsRounds::kKeptGroups;
constexpr int kTileWords = kTile / 32, kCompareThreads = kTile * kTileWords;

// Candidates that are decided together, one to a thread.
constexpr int kStage = 1024, kStageWords = kStage / 32;

struct RoundParams {
  NmsPlan plan;
  NmsState state;
  int32_t round, start;  // `start` is the place in the order of the chunk's first candidate
  int32_t size;          // the candidates of this chunk, at most
  Divider<int64_t> tiles, groups;
};

// A block compares a tile of candidates with a group of rivals. A thread gives one word.
template <class Real>
__global__ void __launch_bounds__(kCompareThreads, sizeof(Real) == 4 ? 2 : 1)
    nms_compare_kernel(const __grid_constant__ RoundParams p) {
  __shared__ Entry<Real> rivals[kTile];
  const NmsPlan& plan = p.plan;
  const int thread = threadIdx.x, place = thread % kTile, word = thread / kTile;

  const int64_t jobs = plan.batch * p.tiles.divisor * p.groups.divisor;
  for (int64_t job = blockIdx.x; job < jobs; job += gridDim.x) {
    int64_t image = job;
    const int group = int(p.groups.split(image)), tile = int(p.tiles.split(image));
    const int rival_tile = group - kKeptGroups;
    if (rival_tile > tile) continue;
    const ImageState state{plan, p.state, image};
    const int32_t kept = state.kept_before(p.round), row = tile * kTile + place;
    if (kept == plan.max_output || (rival_tile < 0 && group * kTile >= kept)) continue;
    if (state.candidate_at(p.start + tile * kTile) < 0) continue;

    const auto entry_of = [&](int32_t index) {
      return Entry<Real>::of(plan, image * plan.count + greater(index, 0));
    };
    const Real threshold = static_cast<const Real*>(plan.iou_thresholds)[image];
    const Entry<Real> own = entry_of(state.candidate_at(int64_t(p.start) + row));

    // A group of kept boxes is every kKeptGroups-th tile of them.
    const int32_t begin = (rival_tile < 0 ? group : rival_tile) * kTile;
    const int32_t end = rival_tile < 0 ? kept : begin + kTile;
    unsigned bits = 0;
    for (int32_t first = begin; first < end; first += kKeptGroups * kTile) {
      __syncthreads();
      if (thread < lesser(kTile, end - first)) {
        rivals[thread] =
            entry_of(rival_tile < 0 ? state.indices()[first + thread]
                                    : state.candidate_at(int64_t(p.start) + first + thread));
      }
      __syncthreads();
      const int32_t ahead = rival_tile == tile ? place : end - first;
      const int count = lesser(32, ahead - 32 * word);
#pragma unroll 4
      for (int i = 0; i < count; ++i) {
        bits |= unsigned(rivals[32 * word + i].suppresses(own, threshold)) << i;
      }
    }
    // A box that is not finite suppresses itself.
    if (rival_tile == tile && word == place / 32 && !own.box.is_finite()) bits |= 1u << place % 32;
    state.overlaps(group, row)[word] = bits;
  }
}

// The lanes of a warp that stay, of those that are `unopposed` by other warps. `rivals` has the
// earlier lanes that would suppress this one. Each pass settles at least one more lane.
__device__ __forceinline__ unsigned decide_in_warp(bool unopposed, unsigned rivals) {
  unsigned live = __ballot_sync(kWholeWarp, unopposed), before;
  do {
    before = live;
    live = __ballot_sync(kWholeWarp, unopposed && !(rivals & before));
  } while (live != before);
  return live;
}

// A candidate, and what would suppress it.
struct Contest {
  bool is_free = false;                 // it is finite, and no box from before its stage does
  unsigned in_warp = 0;                 // the rivals in its own warp
  unsigned in_stage[kStageWords] = {};  // and those in each earlier warp

  // `settled` has a bit for each candidate that the chunk's earlier stages kept.
  __device__ __forceinline__ void load(const ImageState& state, int32_t row, int32_t kept_earlier,
                                       const unsigned* settled) {
    const auto overlaps = [&](int group) {
      return load_pack<kTileWords>(state.overlaps(group, row));
    };
    const int first_tile = row / kStage * (kStage / kTile), warp = threadIdx.x / kWarp;
    unsigned suppressed = 0;
#pragma unroll 2
    for (int group = 0; group < kKeptGroups && group * kTile < kept_earlier; ++group) {
      for (const unsigned bits : overlaps(group).lanes) suppressed |= bits;
    }
#pragma unroll 4
    for (int tile = 0; tile < first_tile; ++tile) {
      const auto bits = overlaps(kKeptGroups + tile);
#pragma unroll
      for (int i = 0; i < kTileWords; ++i)
        suppressed |= bits.lanes[i] & settled[tile * kTileWords + i];
    }
    in_warp = state.overlaps(kKeptGroups + row / kTile, row)[warp % kTileWords];
    is_free = !suppressed && !(in_warp >> row % kWarp & 1);
    if (!is_free) return;
#pragma unroll
    for (int tile = 0; tile < kStage / kTile; ++tile) {
      if (tile * kTileWords >= warp) continue;
      const auto bits = overlaps(kKeptGroups + first_tile + tile);
#pragma unroll
      for (int i = 0; i < kTileWords; ++i) {
        in_stage[tile * kTileWords + i] = tile * kTileWords + i < warp ? bits.lanes[i] : 0;
      }
    }
  }

  __device__ __forceinline__ bool is_unopposed(const unsigned* live) const {
    if (!is_free) return false;
    unsigned suppressed = 0;
#pragma unroll
    for (int i = 0; i < kStageWords; ++i) suppressed |= in_stage[i] & live[i];
    return !suppressed;
  }
};

// A block takes an image. All warps of a stage guess which of their candidates stay, from the last
// guesses of the warps before them, until no guess changes. Each pass settles at least one more
// warp, and real boxes need only a few passes.
__global__ void __launch_bounds__(kStage, 1)
    nms_decide_kernel(const __grid_constant__ RoundParams p) {
  alignas(16) __shared__ unsigned settled[NmsRounds::kMaxChunk / 32];
  alignas(16) __shared__ unsigned guesses[2][kStageWords];
  const NmsPlan& plan = p.plan;
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;

  // Only a batch of few images is decided in rounds.
  for (int image = blockIdx.x; image < int(plan.batch); image += gridDim.x) {
    const ImageState state{plan, p.state, image};
    int32_t kept = state.kept_before(p.round);

    for (int32_t base = 0; base < p.size && kept < plan.max_output; base += kStage) {
      if (state.candidate_at(p.start + base) < 0) break;
      const int32_t row = base + thread,
                    index = row < p.size ? state.candidate_at(p.start + row) : -1;
      Contest contest;
      if (index >= 0) contest.load(state, row, state.kept_before(p.round), settled);

      unsigned live = decide_in_warp(contest.is_free, contest.in_warp);
      int side = 0;
      for (bool changed = true;; side ^= 1) {
        if (lane == 0) guesses[side][warp] = live;
        if (!__syncthreads_or(changed)) break;
        const unsigned before = live;
        live = decide_in_warp(contest.is_unopposed(guesses[side]), contest.in_warp);
        changed = live != before;
      }

      const int of_warp = __popc(guesses[side][lane]);
      const int32_t place =
          kept + warp_sum(lane < warp ? of_warp : 0) + __popc(live & ((1u << lane) - 1));
      if (live >> lane & 1 && place < plan.max_output) state.indices()[place] = index;
      kept = lesser(kept + warp_sum(of_warp), plan.max_output);
      if (lane == 0) settled[row / 32] = live;
      __syncthreads();
    }

    if (thread == 0) state.set_kept_after(p.round, kept);
    if (p.start + p.size < plan.count) continue;
#pragma unroll 1
    for (int32_t i = thread; i < plan.max_output; i += kStage) {
      if (i >= kept) state.indices()[i] = -1;
      plan.valid[state.image * plan.max_output + i] = i < kept;
    }
  }
}

}  // namespace

void suppress_in_rounds(const NmsPlan& plan, const NmsState& state, cudaStream_t stream) {
  const int32_t chunk = plan.chunk;
  // With no boxes, one round still writes the padding.
  for (int32_t round = 0; round < greater<int64_t>(ceil_div(plan.count, chunk), 1); ++round) {
    const int32_t start = round * chunk, size = lesser(chunk, plan.count - start);
    const int64_t tiles = ceil_div(size, kTile), groups = kKeptGroups + tiles;
    const RoundParams params{
        plan, state, round, start, size, Divider<int64_t>(tiles), Divider<int64_t>(groups)};
    visit_wide(plan.box_dtype, [&]<class Real>(Real) {
      launch_blocks(nms_compare_kernel<Real>, plan.batch * tiles * groups, kCompareThreads, stream,
                    params);
    });
    launch_blocks(nms_decide_kernel, plan.batch, kStage, stream, params);
  }
}

}  // namespace jaxops::cuda
