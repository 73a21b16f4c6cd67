// Run lengths. A block takes a mask, a column to a thread, so that a warp reads along a row. Each
// thread counts the runs that end in its column, a scan places them, and a second walk writes them.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"

namespace jaxops::cuda {
namespace {

struct PackedByte {
  uint8_t bits;
};

template <class Word>
struct EncodeParams {
  const Word* masks;
  int64_t pitch;  // of a row, in words
  Canvas canvas;
  Divider<int64_t> instances;
};

template <class Word>
__device__ __forceinline__ bool is_set(const Word* row, int32_t x) {
  if constexpr (std::is_same_v<Word, PackedByte>) {
    return row[x >> 3].bits >> (7 - (x & 7)) & 1;
  } else {
    return row[x] != 0;
  }
}

// The edges, where a pixel differs from the one before it, in some columns.
struct Edges {
  int32_t count, last;  // `last` is an offset down the columns, or 0

  __device__ __forceinline__ Edges then(Edges later) const {
    return {count + later.count, greater(last, later.last)};
  }
};

// Calls `visit` with the offset of each edge in column `x`.
template <class Word, class Visit>
__device__ __forceinline__ void walk_column(const Word* mask, int64_t pitch, int32_t x,
                                            int32_t height, Visit visit) {
  bool before = x > 0 && is_set(mask + (height - 1) * pitch, x - 1);
  // Eight loads are in flight before the first is tested.
  for (int32_t top = 0; top < height; top += 8) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      bits |= unsigned(is_set(mask + lesser(top + i, height - 1) * pitch, x)) << i;
    for (unsigned edges = (bits ^ (bits << 1 | before)) & 0xff; edges; edges &= edges - 1) {
      visit(x * height + top + __popc((edges - 1) & ~edges));
    }
    before = bits >> 7;
  }
}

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
    if (warp < threadIdx.x / kWarp) before = before.then(totals[warp]);
    all = all.then(totals[warp]);
  }
  return before;
}

template <class Word>
__global__ void __launch_bounds__(kBlockThreads, 4)
    encode_rle_kernel(const __grid_constant__ EncodeParams<Word> p) {
  const Canvas& canvas = p.canvas;
  for (int64_t index = blockIdx.x; index < canvas.batch * canvas.instances; index += gridDim.x) {
    const Window image = canvas.visible(p.instances.quotient(index));
    const Word* mask = p.masks + index * canvas.height * p.pitch;
    int32_t* counts = canvas.counts + index * canvas.max_runs;
    Edges done{0, 0};
    const auto end_run = [&](Edges& state, int32_t edge) {
      if (state.count < canvas.max_runs) counts[state.count] = edge - state.last;
      state = {state.count + 1, edge};
    };
    for (int32_t left = 0; image.y2 > 0 && left < image.x2; left += kBlockThreads) {
      const int32_t x = left + threadIdx.x;
      Edges own{0, 0}, all;
      if (x < image.x2)
        walk_column(mask, p.pitch, x, image.y2, [&](int32_t edge) { own = {own.count + 1, edge}; });
      Edges state = done.then(scan(own, all));
      if (own.count > 0 && state.count < canvas.max_runs) {
        walk_column(mask, p.pitch, x, image.y2, [&](int32_t edge) { end_run(state, edge); });
      }
      done = done.then(all);
    }
    for (int64_t i = done.count + 1 + threadIdx.x; i < canvas.max_runs; i += kBlockThreads)
      counts[i] = 0;
    if (threadIdx.x == 0) end_run(done, image.x2 * image.y2), canvas.runs[index] = done.count;
  }
}

template <class Word>
void encode(const Canvas& canvas, const void* masks, int64_t pitch, cudaStream_t stream) {
  launch_blocks(encode_rle_kernel<Word>, canvas.batch * canvas.instances, kBlockThreads, stream,
                EncodeParams<Word>{static_cast<const Word*>(masks), pitch, canvas,
                                   Divider<int64_t>(canvas.instances)});
}

}  // namespace

void encode_packed(const Canvas& canvas, cudaStream_t stream) {
  require(
      canvas.pixel_bytes == canvas.batch * canvas.instances * canvas.height * canvas.row_bytes(),
      "CUDA needs a workspace of packed masks");
  encode<PackedByte>(canvas, canvas.pixels, canvas.row_bytes(), stream);
}

void run(const EncodeRlePlan& plan, cudaStream_t stream) {
  visit_element(element_bytes(plan.dtype), [&](auto word) {
    if constexpr (std::is_integral_v<decltype(word)>) {
      encode<decltype(word)>(plan.canvas, plan.masks, plan.canvas.width, stream);
    }
  });
}

}  // namespace jaxops::cuda
