// Sorts by each digit in turn, from the lowest. A pass counts the digits of each tile, adds the
// counts up along the segment, and moves each item to its place. A segment of one tile needs only
// the last of those three launches.
//
// The atomics only count, in shared memory, and the order in which they land changes nothing.
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/radix_sort.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

static_assert(kDigits == kBlockThreads, "a thread keeps the counts of one digit");
constexpr int kWarps = kBlockThreads / kWarp, kRounds = kSortTile / kBlockThreads;

struct PassParams {
  const Keyed* from;
  Keyed* to;
  int32_t* counts;  // [segments, tiles + 1, kDigits], where the last row has the totals
  int64_t segments;
  int32_t length;
  int shift;
  Divider<int64_t> tiles;

  __device__ __forceinline__ unsigned digit_of(uint32_t key) const {
    return key >> shift & (kDigits - 1);
  }

  __device__ __forceinline__ int32_t* counts_of(int64_t segment, int64_t tile) const {
    return counts + (segment * (tiles.divisor + 1) + tile) * kDigits;
  }
};

__global__ void __launch_bounds__(kBlockThreads)
    sort_count_kernel(const __grid_constant__ PassParams p) {
  __shared__ int32_t counts[kDigits];
  const int thread = threadIdx.x;
  for (int64_t job = blockIdx.x; job < p.segments * p.tiles.divisor; job += gridDim.x) {
    int64_t segment = job;
    const int64_t tile = p.tiles.split(segment), first = tile * kSortTile + thread;
    const auto left = int32_t(p.length - first);
    const Keyed* from = p.from + segment * p.length + tile * kSortTile;
    uint32_t keys[kRounds] = {};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (round * kBlockThreads < left) keys[round] = from[round * kBlockThreads + thread].key;
    }
    counts[thread] = 0;
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (round * kBlockThreads < left) atomicAdd(&counts[p.digit_of(keys[round])], 1);
    }
    __syncthreads();
    p.counts_of(segment, tile)[thread] = counts[thread];
  }
}

// A warp replaces the counts of one digit by those of the tiles before. A lane takes a few tiles.
__global__ void __launch_bounds__(kBlockThreads)
    sort_scan_kernel(const __grid_constant__ PassParams p) {
  const auto tiles = int32_t(p.tiles.divisor), each = (tiles + kWarp - 1) / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int32_t begin = lesser(lane * each, tiles), end = lesser(begin + each, tiles);
  for (int64_t item = first_item<int64_t>(); item < p.segments * kDigits * kWarp;
       item += item_stride<int64_t>()) {
    int32_t* counts = p.counts_of(item / kWarp / kDigits, 0) + item / kWarp % kDigits;
    int32_t own = 0;
#pragma unroll 4
    for (int32_t tile = begin; tile < end; ++tile) own += counts[tile * kDigits];
    int32_t before = running_sum(own) - own;
#pragma unroll 4
    for (int32_t tile = begin; tile < end; ++tile) {
      const int32_t count = counts[tile * kDigits];
      counts[tile * kDigits] = before;
      before += count;
    }
    if (lane == kWarp - 1) counts[tiles * kDigits] = before;
  }
}

// The whole warp calls it. Adds its digits to the warp's own `counts`, and returns how many items
// with this lane's digit the warp has had before this one.
__device__ __forceinline__ int32_t rank_in_warp(unsigned digit, int32_t* counts) {
  unsigned alike = kWholeWarp;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const int32_t own = int32_t(digit << (31 - bit)) >> 31;  // every bit of it is that one
    alike &= ~(__ballot_sync(kWholeWarp, own < 0) ^ own);
  }
  const int ahead = __popc(alike & ((1u << threadIdx.x % kWarp) - 1));
  // The shuffle waits for the sum, so the next round's sums come after it.
  const int32_t earlier = ahead == 0 ? atomicAdd(&counts[digit], __popc(alike)) : 0;
  return __shfl_sync(kWholeWarp, earlier, __ffs(alike) - 1) + ahead;
}

// A warp takes consecutive items of the tile, in rounds of one for each lane.
__global__ void __launch_bounds__(kBlockThreads, 4)
    sort_move_kernel(const __grid_constant__ PassParams p) {
  __shared__ int32_t counts[kWarps][kDigits], places[kWarps][kDigits], warp_totals[kWarps];
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;
  for (int64_t job = blockIdx.x; job < p.segments * p.tiles.divisor; job += gridDim.x) {
    int64_t segment = job;
    const int64_t tile = p.tiles.split(segment);
    const int64_t first = tile * kSortTile + warp * kRounds * kWarp;
    const auto left = int32_t(p.length - first);
    Keyed items[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      // Past the end is the last digit, where it displaces nothing.
      items[round] = {UINT32_MAX, 0};
      const int place = round * kWarp + lane;
      if (place < left) items[round] = p.from[segment * p.length + first + place];
    }
#pragma unroll
    for (auto& of_warp : counts) of_warp[thread] = 0;
    __syncthreads();

    int32_t ranks[kRounds] = {};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (round * kWarp >= left) continue;
      ranks[round] = rank_in_warp(p.digit_of(items[round].key), counts[warp]);
    }
    __syncthreads();

    // Here a thread stands for a digit. Its items follow those of lower digits, then its own in
    // earlier tiles, and then its own in earlier warps.
    int32_t in_earlier_warps[kWarps], total = 0, place = 0;
#pragma unroll
    for (int w = 0; w < kWarps; ++w) in_earlier_warps[w] = total, total += counts[w][thread];
    if (p.tiles.divisor > 1) {
      total = p.counts_of(segment, p.tiles.divisor)[thread];
      place = p.counts_of(segment, tile)[thread];
    }
    const int32_t through_own = running_sum(total);
    if (lane == kWarp - 1) warp_totals[warp] = through_own;
    __syncthreads();
    place += through_own - total;
#pragma unroll
    for (int w = 0; w < kWarps - 1; ++w) place += w < warp ? warp_totals[w] : 0;
#pragma unroll
    for (int w = 0; w < kWarps; ++w) places[w][thread] = place + in_earlier_warps[w];
    __syncthreads();

    Keyed* to = p.to + segment * p.length;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (round * kWarp + lane >= left) continue;
      to[places[warp][p.digit_of(items[round].key)] + ranks[round]] = items[round];
    }
  }
}

}  // namespace

void RadixSort::operator()(Keyed* sorted, int key_bits, cudaStream_t stream) const {
  const int64_t tiles = ceil_div(length_, kSortTile);
  Keyed *items = input(sorted, key_bits), *spare = items == sorted ? spare_ : sorted;
  for (int shift = 0; shift < key_bits; shift += kDigitBits) {
    const PassParams p{items, spare, counts_, segments_, length_, shift, Divider<int64_t>(tiles)};
    if (tiles > 1) {
      launch_blocks(sort_count_kernel, segments_ * tiles, kBlockThreads, stream, p);
      launch_items(sort_scan_kernel, segments_ * kDigits * kWarp, stream, p);
    }
    launch_blocks(sort_move_kernel, segments_ * tiles, kBlockThreads, stream, p);
    std::swap(items, spare);
  }
}

}  // namespace jaxops::cuda
