// Both axes in one launch, for a result pixel of few taps. A thread has one pack of channels of one
// column, so a warp reads and writes along a row.
#include "cuda/kernels/interpolate/passes.cuh"

namespace jaxops::cuda {
namespace {

template <class In, class Out, class Index>
struct ResizeParams {
  const In* input;
  Out* output;
  const Out* values;
  ResizeTables<Sum<Out>> tables;
  Index items, channels, input_pitch, input_image, output_pitch, height, band_rows;
  Divider<Index> packs, columns, bands;
};

template <class Real, class Index>
constexpr int kResizeBlocks = sizeof(Real) == 4 && sizeof(Index) == 4 ? 4 : 2;

// For runs of at most `taps`. A thread walks down a band of rows, and keeps the last source rows
// that it has summed across, since the next result row reads most of them again.
template <class In, class Out, int count, int taps>
__global__ void __launch_bounds__(kBlockThreads, kResizeBlocks<Sum<Out>, int32_t>)
    interpolate_short_kernel(const __grid_constant__ ResizeParams<In, Out, int32_t> p) {
  using Real = Sum<Out>;
  const AxisTable<Real>&down = p.tables.axes[0], &across = p.tables.axes[1];
#pragma unroll 1
  for (int32_t item = first_item<int32_t>(); item < p.items; item += item_stride<int32_t>()) {
    int32_t image = item;
    const int32_t channel = count == 3 ? 0 : p.packs.split(image) * count;
    const int32_t x = p.columns.split(image), top = p.bands.split(image) * p.band_rows;
    const LineRun columns = across.run_of(image, x);
    Real weights[taps];
#pragma unroll
    for (int k = 0; k < taps; ++k) {
      weights[k] = k < columns.count ? across.weights_of(image, columns)[k] : 0;
    }
    const int32_t source = held(image * p.input_image + columns.begin * p.channels + channel);
    int32_t result = (image * p.height + top) * p.output_pitch + x * p.channels + channel;

    Real newest_first[taps][count] = {};
    int32_t next = 0;
#pragma unroll 1
    for (int32_t y = top; y < lesser(top + p.band_rows, p.height); ++y, result += p.output_pitch) {
      const LineRun rows = down.run_of(image, y);
      if ((rows.count | columns.count) < 0) {
        store_fill<count>(p.output + result, p.values, image);
        continue;
      }
#pragma unroll 1
      for (next = greater(next, rows.begin); next < rows.begin + rows.count; ++next) {
        Real sums[count] = {};
#pragma unroll
        for (int k = 0; k < taps; ++k) {
          const In* pixel = p.input + (source + next * p.input_pitch + k * p.channels);
          if (k < columns.count) add_channels(sums, weights[k], pixel);
        }
#pragma unroll
        for (int c = 0; c < count; ++c) {
#pragma unroll
          for (int k = taps - 1; k > 0; --k) newest_first[k][c] = newest_first[k - 1][c];
          newest_first[0][c] = sums[c];
        }
      }
      const Real* after_weights = down.weights_of(image, rows) + rows.count;
      Real sums[count] = {};
#pragma unroll
      for (int k = taps - 1; k >= 0; --k) {
        if (k >= rows.count) continue;
        const Real weight = after_weights[-1 - k];
#pragma unroll
        for (int c = 0; c < count; ++c) sums[c] += weight * newest_first[k][c];
      }
      store_channels(p.output + result, sums);
    }
  }
}

// For runs of any length. A thread has one result pixel.
template <class In, class Out, int count, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResizeBlocks<Sum<Out>, Index>)
    interpolate_runs_kernel(const __grid_constant__ ResizeParams<In, Out, Index> p) {
  using Real = Sum<Out>;
  const AxisTable<Real>&down = p.tables.axes[0], &across = p.tables.axes[1];
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index image = item;
    const Index channel = count == 3 ? 0 : p.packs.split(image) * count;
    const Index x = p.columns.split(image), y = p.bands.split(image);
    const LineRun rows = down.run_of(image, y), columns = across.run_of(image, x);
    if ((rows.count | columns.count) < 0) {
      store_fill<count>(p.output + item * count, p.values, image);
      continue;
    }
    const Real* row_weights = down.weights_of(image, rows);
    const Real* column_weights = across.weights_of(image, columns);
    Index row = image * p.input_image + rows.begin * p.input_pitch + columns.begin * p.channels;
    Real sums[count] = {};
#pragma unroll 1
    for (int32_t r = 0; r < rows.count; ++r, row += p.input_pitch) {
      Real of_row[count] = {};
#pragma unroll 4
      for (int32_t k = 0; k < columns.count; ++k) {
        add_channels(of_row, column_weights[k * columns.weight_step],
                     p.input + (row + k * p.channels + channel));
      }
      const Real weight = row_weights[r * rows.weight_step];
#pragma unroll
      for (int c = 0; c < count; ++c) sums[c] += weight * of_row[c];
    }
    store_channels(p.output + item * count, sums);
  }
}

// The longest run of any image, if that is known.
double longest_run(const InterpolatePlan& plan) {
  if (plan.mode.is_nearest()) return INFINITY;
  if (!plan.targets) return greater(most_taps(plan, plan.kRows), most_taps(plan, plan.kColumns));
  if (wants_two_passes(plan.mode, plan.is_transpose, std::nullopt)) return INFINITY;
  return plan.mode.filter == Filter::kCubic ? 4 : 2;
}

template <class In, class Out, int count, class Index>
void launch(const InterpolatePlan& plan, const ResizeTables<Sum<Out>>& tables,
            cudaStream_t stream) {
  const auto [h, w] = plan.input_sides;
  const auto [height, width] = plan.output_sides;
  const int64_t channels = plan.channels, packs = channels / count;
  auto kernel = interpolate_runs_kernel<In, Out, count, Index>;
  int band_rows = 1;
  if constexpr (sizeof(Index) == 4) {
    if (const double longest = longest_run(plan); longest <= 4) {
      kernel = longest <= 2 ? interpolate_short_kernel<In, Out, count, 2>
                            : interpolate_short_kernel<In, Out, count, 4>;
      band_rows = rows_per_thread(plan.batch * height * width * packs);
    }
  }
  const int64_t bands = ceil_div(height, band_rows), items = plan.batch * bands * width * packs;
  launch_items(
      kernel, items, stream,
      {static_cast<const In*>(plan.input), static_cast<Out*>(plan.output),
       static_cast<const Out*>(plan.values), tables, Index(items), Index(channels),
       Index(w * channels), Index(h * w * channels), Index(width * channels), Index(height),
       band_rows, Divider<Index>(packs), Divider<Index>(width), Divider<Index>(bands)});
}

}  // namespace

template <class Real>
void resize_in_one_pass(const InterpolatePlan& plan, const ResizeTables<Real>& tables,
                        cudaStream_t stream) {
  visit_pixel_types(plan.dtype, [&]<class In, class Out>(In, Out) {
    if constexpr (std::is_same_v<Sum<Out>, Real>) {
      constexpr int kPack = kChannelPack<Real>;
      const bool can_pack = plan.channels % kPack == 0 &&
                            is_aligned(plan.input, kPack * sizeof(In)) &&
                            is_aligned(plan.output, kPack * sizeof(Out));
      const auto chosen = !is_narrow(largest_index(plan)) ? launch<In, Out, 1, int64_t>
                          : plan.channels == 3            ? launch<In, Out, 3, int32_t>
                          : can_pack                      ? launch<In, Out, kPack, int32_t>
                                                          : launch<In, Out, 1, int32_t>;
      chosen(plan, tables, stream);
    }
  });
}

template void resize_in_one_pass(const InterpolatePlan&, const ResizeTables<float>&, cudaStream_t);
template void resize_in_one_pass(const InterpolatePlan&, const ResizeTables<double>&, cudaStream_t);

}  // namespace jaxops::cuda
