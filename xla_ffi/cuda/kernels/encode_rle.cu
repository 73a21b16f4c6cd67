// Run lengths. An "edge" is a pixel that differs from the one before it, going down the columns.
//
// A mask's columns are split into parts, each with a block. A first launch tallies the edges of
// each part, which tells the second where a part's runs go, and that most parts have none. A block
// takes a strip of columns at a time, and a thread takes 16 columns of a band of rows.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kColumns = 16, kStrip = 64;  // for a thread, and for a block
constexpr int kBands = kBlockThreads * kColumns / kStrip;

// Rows whose loads are in flight before the first is tested.
constexpr int kRowBatch = 4;

struct PackedByte {
  uint8_t bits;
};

// The edges in some pixels.
struct alignas(8) Edges {
  int32_t count, last;  // `last` is an offset down the columns, or 0

  __device__ __forceinline__ Edges then(Edges later) const {
    return {count + later.count, greater(last, later.last)};
  }
};

template <class Word>
struct EncodeParams {
  const Word *masks, *masks_end;
  int64_t pitch;  // of a row, in words
  Canvas canvas;
  Divider<int64_t> instances, parts;
  int32_t part_width;  // a whole number of strips
  int32_t* tallies;    // the count and the last edge of each part, or null if there is only one
};

// A bit for each of the kColumns pixels of a row from `x` on. Those beyond the row mean nothing.
template <class Word>
__device__ __forceinline__ unsigned row_bits(const EncodeParams<Word>& p, const Word* row,
                                             int32_t x) {
  unsigned bits = 0;
  if constexpr (std::is_same_v<Word, PackedByte>) {
    const int64_t at = x / 8;
    bits = __brev(unsigned(row[at].bits) << 24 | unsigned(row[lesser(at + 1, p.pitch - 1)].bits)
                                                     << 16);
  } else if (p.masks_end - (row + x) >= kColumns) {
#pragma unroll
    for (int first = 0; first < kColumns; first += kFullPack<Word>) {
      const auto pack = load_run(row + x + first, p.masks, p.masks_end);
#pragma unroll
      for (int i = 0; i < kFullPack<Word>; ++i) bits |= unsigned(pack.lanes[i] != 0) << (first + i);
    }
  } else {
#pragma unroll 1
    for (int i = 0; i < p.masks_end - (row + x); ++i) bits |= unsigned(row[x + i] != 0) << i;
  }
  return bits;
}

// One block's part of a mask.
template <class Word>
struct Part {
  const EncodeParams<Word>& p;
  int64_t mask;
  int32_t index, left, right, width, height;

  __device__ __forceinline__ Part(const EncodeParams<Word>& p, int64_t job) : p(p), mask(job) {
    index = int32_t(p.parts.split(mask));
    const Window image = p.canvas.visible(p.instances.quotient(mask));
    height = image.y2, width = height > 0 ? image.x2 : 0;
    left = int32_t(lesser<int64_t>(int64_t(index) * p.part_width, width));
    right = left + lesser(p.part_width, width - left);
  }

  __device__ __forceinline__ static int band() { return threadIdx.x / (kStrip / kColumns); }
  __device__ __forceinline__ static int first_column() {
    return threadIdx.x % (kStrip / kColumns) * kColumns;
  }

  // Calls `visit(bits, offset)` for each of this thread's rows that has edges in the strip at
  // `strip_left`. Bit i stands for the pixel at `offset + i * height` down the columns.
  template <class Visit>
  __device__ __forceinline__ void for_each_row(int32_t strip_left, Visit visit) const {
    const int32_t x = strip_left + first_column(), band_rows = (height + kBands - 1) / kBands;
    const int32_t top = band() * band_rows, bottom = lesser(top + band_rows, height);
    if (x >= right || top >= bottom) return;
    const Word* pixels = p.masks + mask * p.canvas.height * p.pitch;
    const unsigned inside = (1u << lesser(kColumns, right - x)) - 1;

    // A column goes on from the foot of the column to its left.
    const Word* above = pixels + ((top > 0 ? top : height) - 1) * p.pitch;
    unsigned before = row_bits(p, above, x);
    if (top == 0) {
      before = before << 1 | (x > 0 ? row_bits(p, above, x - kColumns) >> (kColumns - 1) & 1 : 0);
    }
    for (int32_t y = top; y < bottom; y += kRowBatch) {
      unsigned rows[kRowBatch];
#pragma unroll
      for (int i = 0; i < kRowBatch; ++i)
        rows[i] = row_bits(p, pixels + lesser(y + i, bottom - 1) * p.pitch, x);
#pragma unroll
      for (int i = 0; i < kRowBatch; ++i) {
        if (const unsigned bits = (rows[i] ^ before) & inside) visit(bits, x * height + y + i);
        before = rows[i];
      }
    }
  }
};

// Gives the edges of the threads before this one, and of them all. The whole block calls it.
__device__ __forceinline__ Edges scan(Edges own, Edges& all) {
  __shared__ Edges totals[kBlockThreads / kWarp];
  Edges before{0, 0};
#pragma unroll
  for (int gap = 1; gap < kWarp; gap *= 2) {
    const Edges other{__shfl_xor_sync(kWholeWarp, own.count, gap),
                      __shfl_xor_sync(kWholeWarp, own.last, gap)};
    if (threadIdx.x & gap) before = before.then(other);
    own = own.then(other);
  }
  __syncthreads();
  if (threadIdx.x % kWarp == 0) totals[threadIdx.x / kWarp] = own;
  __syncthreads();
  all = {0, 0};
#pragma unroll
  for (unsigned warp = 0; warp < kBlockThreads / kWarp; ++warp) {
    const Edges of_warp = totals[warp];
    if (warp < threadIdx.x / kWarp) before = before.then(of_warp);
    all = all.then(of_warp);
  }
  return before;
}

template <class Word>
constexpr int kResidentParts = sizeof(Word) == 1 ? 3 : 2;

template <class Word>
__global__ void __launch_bounds__(kBlockThreads, kResidentParts<Word>)
    tally_edges_kernel(const __grid_constant__ EncodeParams<Word> p) {
  const int64_t jobs = p.canvas.batch * p.canvas.instances * p.parts.divisor;
  for (int64_t job = blockIdx.x; job < jobs; job += gridDim.x) {
    const Part<Word> part(p, job);
    Edges own{0, 0}, all;
    for (int32_t left = part.left; left < part.right; left += kStrip) {
      part.for_each_row(left, [&](unsigned bits, int32_t offset) {
        own = own.then({__popc(bits), offset + (31 - __clz(bits)) * part.height});
      });
    }
    scan(own, all);
    if (threadIdx.x == 0) p.tallies[2 * job] = all.count, p.tallies[2 * job + 1] = all.last;
  }
}

// Ends the run that is open in `state` at `edge`.
__device__ __forceinline__ void end_run(const Canvas& canvas, int64_t mask, Edges& state,
                                        int32_t edge) {
  if (state.count < canvas.max_runs)
    canvas.counts[mask * canvas.max_runs + state.count] = edge - state.last;
  state = {state.count + 1, edge};
}

// Writes the runs that end in one strip, and adds its edges to `done`. The whole block calls it.
template <class Word>
__device__ __forceinline__ void encode_strip(const Part<Word>& part, int32_t left, Edges& done) {
  // A cell is one column of one band. In the order of the runs, each thread scans kColumns cells.
  // The padding spreads those, and the columns of a thread, over the banks.
  __shared__ Edges cells[kBlockThreads][kColumns + 1];
  const auto cell_at = [&](int column) -> Edges& {
    const int place = (part.first_column() + column) * kBands + part.band();
    return cells[place / kColumns][place % kColumns];
  };
  const auto for_each_edge = [&](auto visit) {
    part.for_each_row(left, [&](unsigned bits, int32_t offset) {
      for (; bits; bits &= bits - 1) {
        const int column = __ffs(bits) - 1;
        visit(cell_at(column), offset + column * part.height);
      }
    });
  };

#pragma unroll
  for (int column = 0; column < kColumns; ++column) cell_at(column) = {0, 0};
  bool has_edges = false;
  for_each_edge(
      [&](Edges& cell, int32_t edge) { cell = {cell.count + 1, edge}, has_edges = true; });
  if (!__syncthreads_or(has_edges)) return;

  Edges own{0, 0}, all;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) own = own.then(cells[threadIdx.x][i]);
  Edges before = done.then(scan(own, all));
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    const Edges cell = cells[threadIdx.x][i];
    cells[threadIdx.x][i] = before;
    before = before.then(cell);
  }
  __syncthreads();

  if (has_edges && done.count < part.p.canvas.max_runs) {
    for_each_edge(
        [&](Edges& cell, int32_t edge) { end_run(part.p.canvas, part.mask, cell, edge); });
  }
  done = done.then(all);
}

template <class Word>
__global__ void __launch_bounds__(kBlockThreads, kResidentParts<Word>)
    encode_rle_kernel(const __grid_constant__ EncodeParams<Word> p) {
  const Canvas& canvas = p.canvas;
  const int64_t parts = p.parts.divisor;
  for (int64_t job = blockIdx.x; job < canvas.batch * canvas.instances * parts; job += gridDim.x) {
    const Part<Word> part(p, job);
    Edges done{0, 0}, all{0, 0};
    bool has_runs = true;
    if (p.tallies) {
      const int32_t* tally = p.tallies + 2 * (part.mask * parts + threadIdx.x);
      const Edges of_part = threadIdx.x < parts ? Edges{tally[0], tally[1]} : Edges{0, 0};
      scan(of_part, all);
      scan(int32_t(threadIdx.x) < part.index ? of_part : Edges{0, 0}, done);
      has_runs = p.tallies[2 * job] > 0 && done.count < canvas.max_runs;
    }
    for (int32_t left = part.left; has_runs && left < part.right; left += kStrip) {
      encode_strip(part, left, done);
    }
    if (!p.tallies) all = done;

    const int64_t padding = int64_t(all.count) + 1 + part.index * kBlockThreads + threadIdx.x;
    for (int64_t i = padding; i < canvas.max_runs; i += parts * kBlockThreads) {
      canvas.counts[part.mask * canvas.max_runs + i] = 0;
    }
    if (part.index == 0 && threadIdx.x == 0) {
      end_run(canvas, part.mask, all, part.width * part.height);
      canvas.runs[part.mask] = all.count;
    }
  }
}

template <class Word>
EncodeParams<Word> encode_params(const Canvas& canvas, const void* masks, int64_t pitch,
                                 int32_t parts) {
  const auto* words = static_cast<const Word*>(masks);
  return {words,
          words + canvas.batch * canvas.instances * canvas.height * pitch,
          pitch,
          canvas,
          Divider<int64_t>(canvas.instances),
          Divider<int64_t>(parts),
          int32_t(ceil_div(canvas.width, parts * kStrip) * kStrip),
          nullptr};
}

}  // namespace

void encode_packed(const Canvas& canvas, cudaStream_t stream) {
  const int64_t masks = canvas.batch * canvas.instances;
  require(canvas.pixel_bytes == masks * canvas.height * canvas.row_bytes(),
          "CUDA needs a workspace of packed masks");
  launch_blocks(encode_rle_kernel<PackedByte>, masks, kBlockThreads, stream,
                encode_params<PackedByte>(canvas, canvas.pixels, canvas.row_bytes(), 1));
}

void run(const EncodeRlePlan& plan, cudaStream_t stream) {
  static_assert(EncodeRlePlan::kMaxParts <= kBlockThreads, "a thread reads one part's tally");
  const int64_t blocks = plan.canvas.batch * plan.canvas.instances * plan.parts;
  visit_element(element_bytes(plan.dtype), [&]<class Word>(Word) {
    if constexpr (std::is_integral_v<Word>) {
      auto params = encode_params<Word>(plan.canvas, plan.masks, plan.canvas.width, plan.parts);
      if (plan.parts > 1) {
        params.tallies = plan.tallies;
        launch_blocks(tally_edges_kernel<Word>, blocks, kBlockThreads, stream, params);
      }
      launch_blocks(encode_rle_kernel<Word>, blocks, kBlockThreads, stream, params);
    }
  });
}

}  // namespace jaxops::cuda
