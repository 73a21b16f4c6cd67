#include "cuda/kernels/mask_iou/compact.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/pack.cuh"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {
namespace {

// A thread packs the words of so many columns, with one load for each row.
constexpr int kColumns = kFullPack<uint8_t>;

struct CompactParams {
  CompactList to;
  int64_t masks;
  Divider<int64_t> warps;    // of a dense mask
  Divider<int32_t> threads;  // across a dense mask
};

__device__ __forceinline__ Window box_of_warp(Window own) {
  return {warp_min(own.x1), warp_min(own.y1), warp_max(own.x2), warp_max(own.y2)};
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    blank_summaries_kernel(const __grid_constant__ CompactParams p) {
  for (int64_t mask = first_item<int64_t>(); mask < p.masks; mask += item_stride<int64_t>()) {
    p.to.summaries[mask] = p.to.list.blank(mask);
  }
}

// Packs the words from (x, word_row) on, and returns their area and their box.
__device__ __forceinline__ MaskSummary pack_words(const CompactParams& p, int64_t mask, int32_t x,
                                                  int32_t word_row) {
  const MaskList& list = p.to.list;
  const uint8_t* end = list.pixels + p.masks * list.height * list.width;
  const int32_t top = word_row * kWordRows, rows = lesser(list.height - top, kWordRows);
  const int columns = lesser(list.width - x, kColumns);
  const uint8_t* corner = list.pixels + (mask * list.height + top) * list.width + x;
  uint32_t words[kColumns] = {};
#pragma unroll 4
  for (int row = 0; row < rows; ++row) {
    const uint8_t* from = corner + int64_t(row) * list.width;
    if (end - from >= kColumns) {
      const auto pixels = load_run(from, list.pixels, end);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) words[i] |= uint32_t(pixels.lanes[i] != 0) << row;
    } else {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) words[i] |= uint32_t(i < columns && from[i]) << row;
    }
  }

  MaskSummary found;
  uint32_t* to = p.to.words(mask) + int64_t(word_row) * list.width + x;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    if (i < columns) to[i] = words[i];
    if (i >= columns || !words[i]) continue;
    found.area += __popc(words[i]);
    found.cover({x + i, top + __ffs(words[i]) - 1, x + i + 1, top + kWordRows - __clz(words[i])});
  }
  return found;
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    pack_masks_kernel(const __grid_constant__ CompactParams p) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.masks * p.warps.divisor;
       item += warp_item_stride()) {
    int64_t mask = item;
    int32_t word_row = int32_t(p.warps.split(mask)) * kWarp + lane;
    const int32_t x = p.threads.split(word_row) * kColumns;
    const MaskSummary own =
        word_row < p.to.list.word_rows() ? pack_words(p, mask, x, word_row) : MaskSummary{};
    const int32_t area = warp_sum(own.area);
    if (area == 0) continue;
    const Window box = box_of_warp(own.box);
    if (lane != 0) continue;
    MaskSummary& whole = p.to.summaries[mask];
    atomicAdd(&whole.area, area);
    atomicMin(&whole.box.x1, box.x1), atomicMin(&whole.box.y1, box.y1);
    atomicMax(&whole.box.x2, box.x2), atomicMax(&whole.box.y2, box.y2);
  }
}

// A block takes a mask, and a thread a run of zeros with the ones after it.
__global__ void __launch_bounds__(kBlockThreads, 2)
    find_spans_kernel(const __grid_constant__ CompactParams p) {
  __shared__ Window boxes[kBlockWarps];
  const MaskList& list = p.to.list;
  for (int64_t mask = blockIdx.x; mask < p.masks; mask += gridDim.x) {
    MaskSummary summary = list.blank(mask);
    const int32_t* counts = list.counts + mask * list.max_runs;
    const int64_t runs = summary.area < 0 ? 0 : list.runs[mask];
    const int64_t pixels = int64_t(summary.height) * summary.width;
    int64_t total = 0, area = 0;
    bool is_negative = false;
#pragma unroll 1
    for (int64_t first = 0; first < runs; first += 2 * kBlockThreads) {
      const int64_t run = first + 2 * threadIdx.x;
      const int64_t zeros = run < runs ? counts[run] : 0;
      const int64_t ones = run + 1 < runs ? counts[run + 1] : 0;
      const int64_t start = sum_before(zeros + ones, total) + zeros, end = start + ones;
      const int64_t before = sum_before(ones, area);
      is_negative |= zeros < 0 || ones < 0;
      if (run + 1 >= runs) continue;
      p.to.spans(mask)[run / 2] = {int32_t(start), int32_t(end), int32_t(before)};
      if (0 <= start && start < end && end <= pixels) summary.cover(int32_t(start), int32_t(end));
    }

    const Window box = box_of_warp(summary.box);
    if (threadIdx.x % kWarp == 0) boxes[threadIdx.x / kWarp] = box;
    const bool is_whole = !__syncthreads_or(is_negative) && summary.area == 0 && total == pixels;
    if (threadIdx.x == 0) {
      for (const Window part : boxes) summary.cover(part);
      summary.area = is_whole ? int32_t(area) : -1;
      p.to.summaries[mask] = summary;
    }
    __syncthreads();
  }
}

}  // namespace

void compact(const CompactList& to, int64_t masks, cudaStream_t stream) {
  const int64_t across = ceil_div(to.list.width, kColumns);
  const int64_t warps = ceil_div(across * to.list.word_rows(), kWarp);
  const CompactParams p{to, masks, Divider<int64_t>(warps), Divider<int32_t>(across)};
  if (to.list.is_encoded) return launch_blocks(find_spans_kernel, masks, kBlockThreads, stream, p);
  launch_items(blank_summaries_kernel, masks, stream, p);
  launch_items(pack_masks_kernel, masks * warps * kWarp, stream, p);
}

}  // namespace jaxops::cuda
