// Decoding. A block takes a tile of the output, eight pixels a thread. For each instance that
// reaches the tile it computes the logits of the prototype pixels that the tile samples, in shared
// memory, and then interpolates. When enlarging, those prototypes are staged there too.
#include "cuda/kernels.h"
#include "cuda/support/mask_drawer.cuh"
#include "cuda/support/taps.cuh"

namespace jaxops::cuda {
namespace {

template <class Real>
struct Shared {
  // Logits first, and prototypes in what is left if they fit.
  static constexpr int kArena = 40 * 1024 / sizeof(Real) / (sizeof(Real) == 4 ? 2 : 1);
  static_assert(kArena >= 4 * kTileWidth * kTileHeight, "the logits alone must always fit");

  Real arena[kArena];
  TileTaps<Real, kTileWidth> x;
  TileTaps<Real, kTileHeight> y;
  HitList hits;
};

// One thread's view of the block's work on one tile. All threads call every method together.
template <class T>
struct TileDecoder {
  using Real = Sum<T>;

  const DecodePlan& plan;
  Shared<Real>& shared;
  CanvasTile out;
  const int64_t image = out.image;
  const Window tile = out.area;

  int columns = 0, rows = 0;  // of samples
  unsigned row_factor = 0;    // sample * row_factor >> 20 is sample / columns
  bool staged = false;

  // Odd, so that threads at the same channel of consecutive samples use different banks.
  __device__ __forceinline__ int64_t staged_pitch() const { return plan.channels | 1; }

  __device__ __forceinline__ void run() {
    Sampler<Real> x, y;
    if (!plan.samplers(image, x, y)) return;
    __syncthreads();
    const int thread = threadIdx.x;
    if (thread < kTileWidth + kTileHeight) {
      const bool is_x = thread < kTileWidth;
      const int at = is_x ? thread : thread - kTileWidth;
      (is_x ? shared.x.taps : shared.y.taps)[at] = is_x ? x.tap(lesser(tile.x1 + at, tile.x2 - 1))
                                                        : y.tap(lesser(tile.y1 + at, tile.y2 - 1));
    }
    __syncthreads();
    columns = shared.x.samples(), rows = shared.y.samples();
    row_factor = (1u << 20) / columns + 1;
    const Window sampled{shared.x.taps[0].first, shared.y.taps[0].first,
                         shared.x.taps[kTileWidth - 1].second + 1,
                         shared.y.taps[kTileHeight - 1].second + 1};

    const int64_t n = plan.scene.instances;
    for (int64_t batch_start = 0; batch_start < n; batch_start += kTileThreads) {
      const int64_t mine = batch_start + thread;
      const int hits = shared.hits.collect(
          mine < n ? plan.scene.windows[image * n + mine].within(plan.crop_before ? sampled : tile)
                   : Window{});
      if (hits > 0 && !staged) stage_protos();
      for (int hit = 0; hit < hits; ++hit) {
        const int64_t instance = batch_start + shared.hits.threads[hit];
        const Window window = shared.hits.windows[hit];
        __syncthreads();
        compute_samples(instance, plan.crop_before ? window : sampled);
        __syncthreads();
        out.write_run(instance, threshold_run(plan.crop_before ? tile : window));
      }
    }
  }

  __device__ __forceinline__ void locate(int sample, int32_t& x, int32_t& y) const {
    const int row = sample * row_factor >> 20;
    x = shared.x.pixel_of(sample - row * columns), y = shared.y.pixel_of(row);
  }

  __device__ __forceinline__ const T* protos_at(int32_t x, int32_t y) const {
    const int64_t pixel = image * plan.scene.pixels() + int64_t(y) * plan.scene.width + x;
    return static_cast<const T*>(plan.protos) + pixel * plan.channels;
  }

  __device__ __forceinline__ void stage_protos() {
    const int samples = rows * columns;
    staged = plan.channels < Shared<Real>::kArena &&
             samples * (1 + staged_pitch()) <= Shared<Real>::kArena;
    for (int sample = threadIdx.x / kWarp; staged && sample < samples; sample += kTileWarps) {
      int32_t x, y;
      locate(sample, x, y);
      const T* from = protos_at(x, y);
      Real* to = shared.arena + samples + sample * staged_pitch();
      for (int c = threadIdx.x % kWarp; c < plan.channels; c += kWarp) to[c] = Real(from[c]);
    }
  }

  // The activated logit of every sample inside `kept`, and zero for the others.
  __device__ __forceinline__ void compute_samples(int64_t instance, Window kept) const {
    const int64_t k = plan.channels;
    const T* coeffs =
        static_cast<const T*>(plan.coeffs) + (image * plan.scene.instances + instance) * k;
    const int samples = rows * columns;
    for (int sample = threadIdx.x; sample < samples; sample += kTileThreads) {
      int32_t x, y;
      locate(sample, x, y);
      Real value = 0;
      if (kept.contains(x, y)) {
        value = staged ? dot(shared.arena + samples + sample * staged_pitch(), coeffs, int(k))
                       : dot(protos_at(x, y), coeffs, k);
        if (plan.sigmoid) value = sigmoid(value);
      }
      shared.arena[sample] = value;
    }
  }

  template <class Proto, class Count>
  __device__ __forceinline__ static Real dot(const Proto* protos, const T* coeffs, Count count) {
    Real sum = 0;
#pragma unroll 8
    for (Count c = 0; c < count; ++c) sum += Real(protos[c]) * Real(coeffs[c]);
    return sum;
  }

  // A bit for each of this thread's pixels that is inside `area` and above the threshold.
  __device__ __forceinline__ unsigned threshold_run(Window area) const {
    const Tap<Real> down = shared.y.sampled(run_row());
    const Real *above = shared.arena + down.first * columns,
               *below = shared.arena + down.second * columns;
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (!area.contains(tile.x1 + run_start() + i, tile.y1 + run_row())) continue;
      const Tap<Real> tap = shared.x.sampled(run_start() + i);
      const Real top = above[tap.first] + tap.weight * (above[tap.second] - above[tap.first]);
      const Real bottom = below[tap.first] + tap.weight * (below[tap.second] - below[tap.first]);
      bits |= unsigned(top + down.weight * (bottom - top) > Real(plan.threshold)) << i;
    }
    return bits;
  }
};

template <class T>
__global__ void __launch_bounds__(kTileThreads, sizeof(T) == 8 ? 3 : 5)
    decode_kernel(const __grid_constant__ DrawParams<DecodePlan> p) {
  __shared__ Shared<Sum<T>> shared;
  p.for_each_tile([&](CanvasTile tile) { TileDecoder<T>{p.plan, shared, tile}.run(); });
}

}  // namespace

void run(const DecodePlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype, [&]<class T>(T) {
    draw_masks(plan.canvas, stream,
               [&] { launch_tiles(decode_kernel<T>, plan, kTileWidth, kTileHeight, stream); });
  });
}

}  // namespace jaxops::cuda
