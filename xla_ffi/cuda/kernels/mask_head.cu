// Mask assembly, the loss and their derivatives. A block takes a tile of an image, one pixel a
// thread. It stages the tile's prototypes in shared memory, a chunk of channels at a time, and
// takes the instances that reach the tile in groups whose logits stay in registers.
//
// Sums over pixels use no atomics: a block owns a slot of the workspace and adds its tiles to it
// in order, and a second kernel adds up the slots.
#include "cuda/kernels.h"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kTileWidth = 16, kTileHeight = kTileThreads / kTileWidth;
constexpr int kChunk = kWarp;  // channels: a warp moves one pixel's chunk in one access
constexpr int kGroup = 8;

struct HeadParams {
  MaskPlan plan;
  int64_t tiles;  // in an image
  Divider<int64_t> tiles_across, slots;
};

template <class Real>
struct Shared {
  Real protos[kChunk][kTileThreads + 1];  // the odd pitch keeps both directions free of conflicts
  alignas(16) Real coeffs[kGroup][kChunk];
  Real values[kGroup][kTileThreads];
  HitList hits;
};

template <class Real>
__device__ __forceinline__ Real load_real(const void* data, DType dtype, int64_t at) {
  if (dtype == DType::kF32) return Real(static_cast<const float*>(data)[at]);
  if (dtype == DType::kF16) return Real(float(static_cast<const Half*>(data)[at]));
  if (dtype == DType::kBF16) return Real(float(static_cast<const BFloat16*>(data)[at]));
  if (dtype == DType::kF64) return Real(static_cast<const double*>(data)[at]);
  return Real(static_cast<const uint8_t*>(data)[at]);
}

// One thread's view of the block's work on one tile. All threads call every method together.
template <class T, MaskOp op>
struct TileWorker {
  using Real = Sum<T>;

  const MaskPlan& plan;
  Shared<Real>& shared;
  int64_t image;
  Window tile;
  Real* partial_sums;  // this block's slot

  const T* staged = nullptr;  // the chunk that is in shared.protos
  int64_t batch_start = 0;    // the instance that thread 0 offered to the hit list
  int first_hit = 0, group_size = 0;
  int64_t id = 0;  // of this thread's pixel, in an id map

  __device__ __forceinline__ int lane() const { return threadIdx.x % kWarp; }
  __device__ __forceinline__ int warp() const { return threadIdx.x / kWarp; }

  __device__ __forceinline__ bool covers(const Window& window, int pixel) const {
    return window.contains(tile.x1 + pixel % kTileWidth, tile.y1 + pixel / kTileWidth);
  }

  __device__ __forceinline__ int64_t in_image(int pixel) const {
    return int64_t(tile.y1 + pixel / kTileWidth) * plan.scene.width + tile.x1 + pixel % kTileWidth;
  }

  __device__ __forceinline__ int64_t instance(int member) const {
    return batch_start + shared.hits.threads[first_hit + member];
  }

  // Whether this thread's pixel is in the window of a member of the group.
  __device__ __forceinline__ bool inside(int member) const {
    return member < group_size && covers(shared.hits.windows[first_hit + member], threadIdx.x);
  }

  __device__ __forceinline__ void run() {
    // Derivatives come a chunk of channels at a time, which bounds the registers they need.
    constexpr bool kByChunk = gives_protos(op) || gives_coeffs(op);
    const int64_t n = plan.scene.instances;
    if (plan.truth.is_id_map && covers(tile, threadIdx.x)) {
      id = Integers{plan.truth.data,
                    plan.truth.dtype}[image * plan.scene.pixels() + in_image(threadIdx.x)];
    }
    for (int64_t chunk = 0; chunk < (kByChunk ? plan.channels : 1); chunk += kChunk) {
      Real proto_sums[kChunk] = {};
      for (batch_start = 0; batch_start < n; batch_start += kTileThreads) {
        const int64_t mine = batch_start + threadIdx.x;
        const int hits = shared.hits.collect(
            mine < n ? plan.scene.windows[image * n + mine].within(tile) : Window{});
        for (first_hit = 0; first_hit < hits; first_hit += kGroup) {
          group_size = lesser(kGroup, hits - first_hit);
          run_group(chunk, proto_sums);
        }
      }
      if constexpr (gives_protos(op)) store_proto_sums(chunk, proto_sums);
    }
  }

  __device__ __forceinline__ void run_group(int64_t chunk, Real (&proto_sums)[kChunk]) {
    Real values[kGroup] = {}, tangents[kGroup] = {};
    if constexpr (!is_transpose(op)) add_logits(plan.protos, plan.coeffs, values);
    if constexpr (op == MaskOp::kLossTangent) {
      add_logits(plan.protos, plan.coeffs_tangent, tangents);
      add_logits(plan.protos_tangent, plan.coeffs, tangents);
    }
#pragma unroll
    for (int member = 0; member < kGroup; ++member) {
      values[member] = inside(member) ? finish(member, values[member], tangents[member]) : 0;
    }
    if constexpr (op == MaskOp::kAssemble) return;

    // With one chunk of channels, the logits have left in shared memory what is needed next.
    if (is_transpose(op) || (op == MaskOp::kLossGradient && plan.channels > kChunk)) {
      stage(gives_coeffs(op) ? plan.protos : nullptr, gives_protos(op) ? plan.coeffs : nullptr,
            chunk);
    }
    if constexpr (gives_protos(op)) {
#pragma unroll
      for (int member = 0; member < kGroup; ++member) {
        if (!inside(member)) continue;
#pragma unroll
        for (int c = 0; c < kChunk; ++c) proto_sums[c] += values[member] * shared.coeffs[member][c];
      }
    }
    if constexpr (gives_losses(op) || gives_coeffs(op)) {
#pragma unroll
      for (int member = 0; member < kGroup; ++member)
        shared.values[member][threadIdx.x] = values[member];
      __syncthreads();
      for (int member = warp(); member < group_size; member += kTileWarps) {
        gives_losses(op) ? sum_values(member) : sum_weighted_protos(member, chunk);
      }
      __syncthreads();
    }
  }

  // Brings a chunk of the tile's prototypes and of the group's coefficients into shared memory.
  __device__ __forceinline__ void stage(const void* protos, const void* coeffs, int64_t chunk) {
    const int64_t k = plan.channels;
    const bool in_range = chunk + lane() < k;
    __syncthreads();
    if (protos) {
      const T* first = static_cast<const T*>(protos) + image * plan.scene.pixels() * k + chunk;
      if (first != staged) {
#pragma unroll 8
        for (int pixel = warp(); pixel < kTileThreads; pixel += kTileWarps) {
          shared.protos[lane()][pixel] =
              in_range && covers(tile, pixel) ? Real(first[in_image(pixel) * k + lane()]) : 0;
        }
      }
      staged = first;
    }
    for (int member = warp(); coeffs && member < kGroup; member += kTileWarps) {
      Real value = 0;
      if (in_range && member < group_size) {
        const int64_t row = image * plan.scene.instances + instance(member);
        value = Real(static_cast<const T*>(coeffs)[row * k + chunk + lane()]);
      }
      shared.coeffs[member][lane()] = value;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void add_logits(const void* protos, const void* coeffs,
                                             Real (&logits)[kGroup]) {
    for (int64_t chunk = 0; chunk < plan.channels; chunk += kChunk) {
      stage(protos, coeffs, chunk);
      const int count = int(lesser<int64_t>(kChunk, plan.channels - chunk));
      // Four channels at a time make the reads of coefficients 128-bit broadcasts.
#pragma unroll 1
      for (int c = 0; c < count; c += 4) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Real proto = shared.protos[c + i][threadIdx.x];
#pragma unroll
          for (int m = 0; m < kGroup; ++m) logits[m] += proto * shared.coeffs[m][c + i];
        }
      }
    }
  }

  __device__ __forceinline__ Real target(int64_t flat_instance) const {
    const Truth& truth = plan.truth;
    const int64_t index = truth.index[flat_instance], pixels = plan.scene.pixels();
    if (truth.is_id_map) return id == index;
    if (index < 0 || index >= truth.planes) return 0;
    return load_real<Real>(truth.data, truth.dtype,
                           (image * truth.planes + index) * pixels + in_image(threadIdx.x));
  }

  // What this thread's pixel contributes for one member, given its logit.
  __device__ __forceinline__ Real finish(int member, Real z, Real tangent) const {
    if constexpr (op == MaskOp::kAssemble || is_transpose(op)) {
      T& mask = static_cast<T*>(
          plan.masks)[plan.mask_offset(image, instance(member), in_image(threadIdx.x))];
      if constexpr (op == MaskOp::kAssemble) mask = T(plan.sigmoid ? sigmoid(z) : z);
      return is_transpose(op) ? Real(mask) : 0;
    } else {
      const int64_t flat = image * plan.scene.instances + instance(member);
      // With e = exp(-|z|) nothing overflows, and a confident, correct logit cancels nothing.
      const Real e = std::exp(-std::fabs(z)), miss = (z > 0 ? 1 : 0) - target(flat);
      if constexpr (op == MaskOp::kLoss) {
        return miss * z + std::log1p(e);
      } else {
        const Real slope = miss + (z > 0 ? -e : e) * reciprocal_1p(e);
        return slope * (gives_losses(op) ? tangent : static_cast<const Real*>(plan.weights)[flat]);
      }
    }
  }

  // By one warp.
  __device__ __forceinline__ void sum_values(int member) const {
    Real sum = 0;
#pragma unroll
    for (int part = 0; part < kTileWarps; ++part)
      sum += shared.values[member][part * kWarp + lane()];
    sum = warp_sum(sum);
    if (lane() == 0) partial_sums[instance(member)] += sum;
  }

  // By one warp, a channel to a lane, over the window alone.
  __device__ __forceinline__ void sum_weighted_protos(int member, int64_t chunk) const {
    const Window window = shared.hits.windows[first_hit + member];
    Real sum = 0;
    for (int y = window.y1 - tile.y1; y < window.y2 - tile.y1; ++y) {
      for (int x = window.x1 - tile.x1; x < window.x2 - tile.x1; ++x) {
        sum +=
            shared.values[member][y * kTileWidth + x] * shared.protos[lane()][y * kTileWidth + x];
      }
    }
    if (chunk + lane() < plan.channels) {
      partial_sums[instance(member) * plan.channels + chunk + lane()] += sum;
    }
  }

  // Through shared memory, so that a warp writes consecutive channels.
  __device__ __forceinline__ void store_proto_sums(int64_t chunk, const Real (&sums)[kChunk]) {
    __syncthreads();
#pragma unroll
    for (int c = 0; c < kChunk; ++c) shared.protos[c][threadIdx.x] = sums[c];
    staged = nullptr;
    __syncthreads();
    const int64_t k = plan.channels;
    T* first = static_cast<T*>(plan.protos_out) + image * plan.scene.pixels() * k + chunk;
#pragma unroll 4
    for (int pixel = warp(); pixel < kTileThreads; pixel += kTileWarps) {
      if (chunk + lane() < k && covers(tile, pixel)) {
        first[in_image(pixel) * k + lane()] = T(shared.protos[lane()][pixel]);
      }
    }
  }
};

JAXOPS_INLINE int64_t sums_per_image(const MaskPlan& plan) {
  return plan.scene.instances * (gives_losses(plan.op) ? 1 : plan.channels);
}

// Blocks on a multiprocessor, as many as leave room for the sums that a thread keeps in registers.
template <class T, MaskOp op>
constexpr int kResidentTiles = sizeof(T) == 8                                              ? 2
                               : op == MaskOp::kLossGradient || op == MaskOp::kLossTangent ? 3
                                                                                           : 4;

template <class T, MaskOp op>
__global__ void __launch_bounds__(kTileThreads, kResidentTiles<T, op>)
    mask_head_kernel(const __grid_constant__ HeadParams p) {
  __shared__ Shared<Sum<T>> shared;
  const MaskPlan& plan = p.plan;
  for (int64_t job = blockIdx.x; job < plan.scene.batch * p.slots.divisor; job += gridDim.x) {
    int64_t image = job;
    const int64_t slot = p.slots.split(image);
    Sum<T>* partial_sums = nullptr;
    if constexpr (gives_losses(op) || gives_coeffs(op)) {
      const int64_t count = sums_per_image(plan);
      partial_sums = static_cast<Sum<T>*>(plan.partial_sums) + job * count;
      for (int64_t i = threadIdx.x; i < count; i += kTileThreads) partial_sums[i] = 0;
    }
    // Slots interleave over the image, so that they share a large window evenly.
    for (int64_t index = slot; index < p.tiles; index += p.slots.divisor) {
      int64_t down = index;
      const int32_t x = int32_t(p.tiles_across.split(down)) * kTileWidth;
      const int32_t y = int32_t(down) * kTileHeight;
      const Window tile = Window{x, y, x + kTileWidth, y + kTileHeight}.within(plan.scene.bounds());
      TileWorker<T, op>{plan, shared, image, tile, partial_sums}.run();
    }
  }
}

template <class Out>
struct SlotParams {
  const Sum<Out>* partial_sums;
  Out* result;
  int64_t count, slots;
  Divider<int64_t> per_image;
};

template <class Out>
__global__ void __launch_bounds__(kBlockThreads) add_slots_kernel(const SlotParams<Out> p) {
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < p.count; item += item_stride<int64_t>()) {
    int64_t image = item;
    const int64_t within = p.per_image.split(image);
    const Sum<Out>* first = p.partial_sums + image * p.slots * p.per_image.divisor + within;
    double sum = 0;  // a large image has thousands of slots
#pragma unroll 8
    for (int64_t slot = 0; slot < p.slots; ++slot) sum += first[slot * p.per_image.divisor];
    p.result[item] = Out(Sum<Out>(sum));
  }
}

template <class Out>
void add_slots(const MaskPlan& plan, void* result, cudaStream_t stream) {
  const int64_t count = plan.scene.batch * sums_per_image(plan);
  launch_items(
      add_slots_kernel<Out>, count, stream,
      SlotParams<Out>{static_cast<const Sum<Out>*>(plan.partial_sums), static_cast<Out*>(result),
                      count, plan.slots, Divider<int64_t>(sums_per_image(plan))});
}

template <class T, MaskOp op>
void launch_head(const MaskPlan& plan, cudaStream_t stream) {
  const Scene& scene = plan.scene;
  // Most of the stack is zero, and a memset writes that at full bandwidth in either layout.
  if (op == MaskOp::kAssemble) {
    zero_async(plan.masks, scene.batch * scene.instances * scene.pixels() * sizeof(T), stream);
  }
  const int64_t across = ceil_div(scene.width, kTileWidth);
  const int64_t tiles = across * ceil_div(scene.height, kTileHeight);
  const int64_t slots = plan.slots ? plan.slots : tiles;
  launch_blocks(mask_head_kernel<T, op>, scene.batch * slots, kTileThreads, stream,
                HeadParams{plan, tiles, Divider<int64_t>(across), Divider<int64_t>(slots)});
  if (gives_losses(op)) add_slots<Sum<T>>(plan, plan.losses, stream);
  if (gives_coeffs(op)) add_slots<T>(plan, plan.coeffs_out, stream);
}

}  // namespace

void run(const MaskPlan& plan, cudaStream_t stream) {
  visit_float(plan.dtype, [&](auto element) {
    visit_op(plan.op,
             [&](auto op) { launch_head<decltype(element), decltype(op)::value>(plan, stream); });
  });
}

}  // namespace jaxops::cuda
