// One launch for each axis, so that the work is the sum of the runs' lengths and not their product.
// Where long runs leave few results, the threads of a block share each run.
#include <bit>

#include "cuda/kernels/interpolate/passes.cuh"

namespace jaxops::cuda {
namespace {

// A thread adds so many taps at a time before it adds those sums, which bounds the rounding error.
constexpr int kSerialTaps = 128;

// Threads share a run only while each keeps so many taps.
constexpr int kLeastSharedTaps = 16;

template <class In, class Out, class Index>
struct PassParams {
  const In* input;
  Out* output;
  const Out* values;
  AxisTable<Sum<Out>> table;
  AxisTable<Sum<Out>> earlier;  // of the first pass, or null in that pass
  bool is_down;
  int sharer_bits;
  Index items, channels, input_pitch, input_image;
  Divider<Index> packs, columns, rows;
};

template <class In, class Out, int count, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    interpolate_axis_kernel(const __grid_constant__ PassParams<In, Out, Index> p) {
  using Real = Sum<Out>;
  __shared__ Real shares[count][kBlockThreads];
  const int sharers = 1 << p.sharer_bits, block_items = kBlockThreads >> p.sharer_bits;
  const int own_item = threadIdx.x & (block_items - 1);
  const int sharer = (threadIdx.x << p.sharer_bits) / kBlockThreads;
#pragma unroll 1
  for (Index first = Index(blockIdx.x) * block_items; first < p.items;
       first += Index(gridDim.x) * block_items) {
    const Index item = lesser<Index>(first + own_item, p.items - 1);
    Index image = item;
    const Index channel = p.packs.split(image) * count;
    const Index x = p.columns.split(image), y = p.rows.split(image);
    LineRun run = p.table.run_of(image, p.is_down ? y : x);
    if (p.earlier.runs && p.earlier.run_of(image, p.is_down ? x : y).count < 0) run.count = -1;

    const Real* weights = p.table.weights_of(image, run);
    const Index step = p.is_down ? p.input_pitch : p.channels;
    const Index source = held(image * p.input_image + run.begin * step + channel +
                              (p.is_down ? x * p.channels : y * p.input_pitch));
    Real sums[count] = {};
#pragma unroll 1
    for (int32_t k = sharer; k < run.count;) {
      Real some[count] = {};
#pragma unroll 2
      for (const int32_t end = lesser(k + kSerialTaps * sharers, run.count); k < end;
           k += sharers) {
        add_channels(some, weights[k * run.weight_step], p.input + (source + k * step));
      }
#pragma unroll
      for (int c = 0; c < count; ++c) sums[c] += some[c];
    }

    // The upper half of the sharers hand their sums to the lower half, and so on.
#pragma unroll 1
    for (int half = sharers / 2; half > 0; half /= 2) {
      const bool gives = half <= sharer && sharer < 2 * half;
#pragma unroll
      for (int c = 0; c < count; ++c) {
        if (gives) shares[c][threadIdx.x] = sums[c];
      }
      __syncthreads();
#pragma unroll
      for (int c = 0; c < count; ++c) {
        if (sharer < half) sums[c] += shares[c][threadIdx.x + half * block_items];
      }
    }
    if (sharers > 1) __syncthreads();

    if (sharer > 0 || first + own_item >= p.items) continue;
    if (run.count < 0) {
      store_fill<count>(p.output + item * count, p.values, image);
    } else {
      store_channels(p.output + item * count, sums);
    }
  }
}

struct PassShape {
  int64_t h, w, height, width, channels;
};

// It depends on one image alone, so that a sum does not depend on the size of the batch.
int sharer_bits(const InterpolatePlan& plan, int axis, int64_t image_items) {
  if (plan.targets) return 0;
  const double most = lesser<double>(most_taps(plan, axis) / kLeastSharedTaps,
                                     double(kThreadsToFill) / image_items);
  return std::bit_width(unsigned(clip<double>(most, 1, kBlockThreads))) - 1;
}

template <class In, class Out>
void launch_pass(const InterpolatePlan& plan, const ResizeTables<Sum<Out>>& tables, int axis,
                 bool is_last, const In* input, Out* output, PassShape shape, cudaStream_t stream) {
  const int64_t channels = shape.channels;
  const int bits = sharer_bits(plan, axis, shape.height * shape.width * channels);
  const auto launch = [&]<int count, class Index>(std::integral_constant<int, count>, Index) {
    const int64_t items = plan.batch * shape.height * shape.width * channels / count;
    launch_blocks(
        interpolate_axis_kernel<In, Out, count, Index>, ceil_div(items, kBlockThreads >> bits),
        kBlockThreads, stream,
        {input, output, is_last ? static_cast<const Out*>(plan.values) : nullptr, tables.axes[axis],
         is_last ? tables.axes[1 - axis] : AxisTable<Sum<Out>>{}, axis == plan.kRows, bits,
         Index(items), Index(channels), Index(shape.w * channels),
         Index(shape.h * shape.w * channels), Divider<Index>(channels / count),
         Divider<Index>(shape.width), Divider<Index>(shape.height)});
  };
  constexpr int kPack = kChannelPack<Sum<Out>>;
  if (!is_narrow(largest_index(plan))) return launch(std::integral_constant<int, 1>(), int64_t{});
  const bool can_pack = channels % kPack == 0 && is_aligned(input, kPack * sizeof(In)) &&
                        is_aligned(output, kPack * sizeof(Out));
  can_pack ? launch(std::integral_constant<int, kPack>(), int32_t{})
           : launch(std::integral_constant<int, 1>(), int32_t{});
}

}  // namespace

template <class Real>
void resize_in_two_passes(const InterpolatePlan& plan, const ResizeTables<Real>& tables,
                          Real* between, bool is_down_first, cudaStream_t stream) {
  const auto [h, w] = plan.input_sides;
  const auto [height, width] = plan.output_sides;
  const int64_t c = plan.channels;
  // To a first pass down, a whole row is one pixel, which it can read in packs.
  const PassShape first =
      is_down_first ? PassShape{h, 1, height, 1, w * c} : PassShape{h, w, h, width, c};
  const PassShape second = is_down_first ? PassShape{height, w, height, width, c}
                                         : PassShape{h, width, height, width, c};
  const int axis = is_down_first ? plan.kRows : plan.kColumns;
  visit_pixel_types(plan.dtype, [&]<class In, class Out>(In, Out) {
    if constexpr (std::is_same_v<Sum<Out>, Real>) {
      launch_pass(plan, tables, axis, false, static_cast<const In*>(plan.input), between, first,
                  stream);
      launch_pass<Real>(plan, tables, 1 - axis, true, between, static_cast<Out*>(plan.output),
                        second, stream);
    }
  });
}

template void resize_in_two_passes(const InterpolatePlan&, const ResizeTables<float>&, float*, bool,
                                   cudaStream_t);
template void resize_in_two_passes(const InterpolatePlan&, const ResizeTables<double>&, double*,
                                   bool, cudaStream_t);

}  // namespace jaxops::cuda
