// Connected components. Once the pixels are united, the roots are marked with a bit each and
// counted, so that a component's number is a few lookups away from its root.
#include "cuda/kernels.h"
#include "cuda/kernels/components/forest.cuh"
#include "cuda/kernels/components/unions.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/warp.cuh"

namespace jaxops::cuda {
namespace {

using Layout = ComponentsLayout<ExactSize>;
static_assert(Layout::kWordPixels == kWarp && Layout::kChunkPixels == kWarp * kWarp);

struct alignas(8) RootWord {
  unsigned bits;
  int32_t before;  // the roots in the chunk's earlier words
};

struct NumberParams {
  int32_t *parents, *labels, *counts;
  RootWord* words;
  int32_t* chunk_roots;  // in each chunk, and after the scan, before it
  int64_t batch;
  int32_t pixels;
  Divider<int64_t> word_count, chunk_count;  // of one image
};

// A warp takes a chunk, and each lane ends up with one of its words.
__global__ void __launch_bounds__(kBlockThreads, 4)
    components_roots_kernel(const __grid_constant__ NumberParams p) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.batch * p.chunk_count.divisor;
       item += warp_item_stride()) {
    int64_t image = item;
    const uint32_t first_word = p.chunk_count.split(image) * kWarp;
    const int32_t* parents = p.parents + image * p.pixels;
    unsigned bits = 0;
#pragma unroll 8
    for (int word = 0; word < kWarp; ++word) {
      const uint32_t pixel = (first_word + word) * kWarp + lane;
      const bool is_root = pixel < uint32_t(p.pixels) && uint32_t(parents[pixel]) == pixel;
      const unsigned roots = __ballot_sync(kWholeWarp, is_root);
      if (word == lane) bits = roots;
    }
    const int32_t through = running_sum(__popc(bits));
    if (first_word + lane < p.word_count.divisor) {
      p.words[image * p.word_count.divisor + first_word + lane] = {bits, through - __popc(bits)};
    }
    if (lane == kWarp - 1) p.chunk_roots[item] = through;
  }
}

// A block takes an image.
__global__ void __launch_bounds__(kBlockThreads, 4)
    components_scan_kernel(const __grid_constant__ NumberParams p) {
  const int32_t chunks = p.chunk_count.divisor, each = ceil_div(chunks, kBlockThreads);
  const int32_t begin = threadIdx.x * each, end = lesser(begin + each, chunks);
#pragma unroll 1
  for (int64_t image = blockIdx.x; image < p.batch; image += gridDim.x) {
    int32_t* roots = p.chunk_roots + image * chunks;
    int32_t own = 0, total = 0;
    for (int32_t chunk = begin; chunk < end; ++chunk) own += roots[chunk];
    int32_t before = sum_before(own, total);
    for (int32_t chunk = begin; chunk < end; ++chunk) {
      const int32_t count = roots[chunk];
      roots[chunk] = before;
      before += count;
    }
    if (threadIdx.x == 0) p.counts[image] = total;
  }
}

// Calls `visit(image, pixel, root)` for every pixel and for the rest of its word, with a root of
// -1 for those and for the background. The lanes of a warp make each call together.
template <class Visit>
__device__ __forceinline__ void each_root(const NumberParams& p, Visit visit) {
#pragma unroll 1
  for (int64_t item = first_warp_item(); item < p.batch * p.word_count.divisor;
       item += warp_item_stride()) {
    int64_t image = item;
    const int32_t pixel = p.word_count.split(image) * kWarp + threadIdx.x % kWarp;
    int32_t* parents = p.parents + image * p.pixels;
    // Starting from the parent halves only the paths that many pixels share.
    const int32_t parent = pixel < p.pixels ? parent_of(parents, pixel) : -1;
    visit(image, pixel, parent < 0 ? -1 : root_of(parents, parent));
  }
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    components_number_kernel(const __grid_constant__ NumberParams p) {
  each_root(p, [&](int64_t image, int32_t pixel, int32_t root) {
    int32_t number = 0;
    if (root >= 0) {
      const RootWord word = p.words[image * p.word_count.divisor + root / kWarp];
      number = p.chunk_roots[image * p.chunk_count.divisor + root / Layout::kChunkPixels] +
               word.before + __popc(word.bits << (kWarp - 1 - root % kWarp));
    }
    if (pixel < p.pixels) p.labels[image * p.pixels + pixel] = number;
  });
}

// Each root's own element of the result, which starts as zero, counts its component's pixels. One
// lane adds for all those that have its root, so that a large component takes few updates.
__global__ void __launch_bounds__(kBlockThreads, 4)
    components_count_kernel(const __grid_constant__ NumberParams p) {
  const int lane = threadIdx.x % kWarp;
  each_root(p, [&](int64_t image, int32_t, int32_t root) {
    for (unsigned left = __ballot_sync(kWholeWarp, root >= 0); left;) {
      const int leader = __ffs(left) - 1;
      const unsigned alike =
          __ballot_sync(kWholeWarp, __shfl_sync(kWholeWarp, root, leader) == root);
      if (lane == leader) atomicAdd(p.labels + image * p.pixels + root, __popc(alike));
      left &= ~alike;
    }
  });
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    components_area_kernel(const __grid_constant__ NumberParams p) {
  each_root(p, [&](int64_t image, int32_t pixel, int32_t root) {
    int32_t* areas = p.labels + image * p.pixels;
    if (root >= 0 && root != pixel) areas[pixel] = areas[root];
  });
}

}  // namespace

void run(const ComponentsPlan& plan, cudaStream_t stream) {
  const int64_t batch = plan.shape.batch, pixels = plan.shape.pixels();
  if (batch == 0 || pixels == 0) return zero_async(plan.counts, batch * sizeof(int32_t), stream);
  require(plan.workspace.data, "the CUDA kernels need a workspace");
  const Layout layout(pixels);
  const int64_t words = ceil_div(pixels, kWarp), chunks = layout.chunks;
  const NumberParams p{plan.workspace.part<int32_t>(layout.parents),
                       plan.labels,
                       plan.counts,
                       plan.workspace.part<RootWord>(layout.words),
                       plan.workspace.part<int32_t>(layout.chunk_roots),
                       batch,
                       int32_t(pixels),
                       Divider<int64_t>(words),
                       Divider<int64_t>(chunks)};
  unite_neighbours(plan, p.parents, stream);
  launch_items(components_roots_kernel, batch * chunks * kWarp, stream, p);
  launch_blocks(components_scan_kernel, batch, kBlockThreads, stream, p);
  if (!plan.gives_areas)
    return launch_items(components_number_kernel, batch * words * kWarp, stream, p);
  zero_async(plan.labels, batch * pixels * sizeof(int32_t), stream);
  launch_items(components_count_kernel, batch * words * kWarp, stream, p);
  launch_items(components_area_kernel, batch * words * kWarp, stream, p);
}

}  // namespace jaxops::cuda
