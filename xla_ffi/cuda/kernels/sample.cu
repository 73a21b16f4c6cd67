// Sampling. A thread sums one pack of one head's channels over that head's points, so neighbouring
// threads read neighbouring channels of a pixel.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/point.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"

namespace jaxops::cuda {
namespace {

struct SampleParams {
  SamplePlan plan;
  int64_t items;
  Divider<int64_t> packs, heads, queries;
};

template <class T, class Result, int count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sample_kernel(const __grid_constant__ SampleParams params) {
  using Real = Sum<Result>;
  const SamplePlan& plan = params.plan;
  const int64_t pitch = plan.heads * plan.channels;
  for (int64_t item = first_item<int64_t>(); item < params.items; item += item_stride<int64_t>()) {
    int64_t sample = item;
    const int64_t channel = params.packs.split(sample) * count;
    int64_t query = sample;
    const int64_t head = params.heads.split(query), image = params.queries.quotient(query);
    const T* value = static_cast<const T*>(plan.value) + image * plan.pixels() * pitch +
                     head * plan.channels + channel;
    Real sums[count] = {};
    int level = 0;
    for (int32_t own = 0; own < plan.points(); ++own) {
      while (own >= plan.levels[level + 1].first_point) ++level;
      const int64_t index = sample * plan.points() + own;
      const Point<Real> point(plan, plan.levels[level], index);
#pragma unroll 1
      for (int first = 0; first < plan.corners(); first += 4) {
        Real weights[4] = {}, values[4][count] = {};
        point.weigh(weights, plan, index, first);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int32_t pixel = point.pixel(plan, plan.levels[level], first + i);
          if (pixel >= 0) load_channels(values[i], value + pixel * pitch);
          weights[i] = pixel >= 0 ? weights[i] : 0;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
          for (int c = 0; c < count; ++c) sums[c] += weights[i] * values[i][c];
        }
      }
    }
    store_channels(static_cast<Result*>(plan.samples) + item * count, sums);
  }
}

}  // namespace

void run(const SamplesPlan& plan, cudaStream_t stream) {
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    visit_pack<T, Result>(plan, [&]<int count>(std::integral_constant<int, count>) {
      const int64_t packs = plan.channels / count;
      const SampleParams params{plan, plan.batch * plan.queries * plan.heads * packs,
                                Divider<int64_t>(packs), Divider<int64_t>(plan.heads),
                                Divider<int64_t>(plan.queries)};
      launch_items(sample_kernel<T, Result, count>, params.items, stream, params);
    });
  });
}

}  // namespace jaxops::cuda
