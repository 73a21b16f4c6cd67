// The gradient of the factors. A team of up to a warp shares out one point's channels, multiplies
// each corner's pixel with the sample, and adds its products up by shuffles.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/point.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

struct FactorsParams {
  SamplePlan plan;
  int64_t items;
  int team_bits;
  Divider<int64_t> points, heads, queries;
};

template <class T, class Result, int count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sample_factors_kernel(const __grid_constant__ FactorsParams params) {
  using Real = Sum<Result>;
  const SamplePlan& plan = params.plan;
  const int team = 1 << params.team_bits, member = threadIdx.x & (team - 1);
  const int64_t pitch = plan.heads * plan.channels;
  // Threads past the end repeat the last point, since a shuffle needs the whole warp.
  for (int64_t item = first_item<int64_t>(); item - threadIdx.x % kWarp < params.items;
       item += item_stride<int64_t>()) {
    const int64_t index = lesser(item, params.items - 1) >> params.team_bits;
    int64_t sample = index;
    const SampleLevel& level = plan.level_of(int32_t(params.points.split(sample)));
    int64_t query = sample;
    const int64_t head = params.heads.split(query), image = params.queries.quotient(query);
    const T* value =
        static_cast<const T*>(plan.value) + image * plan.pixels() * pitch + head * plan.channels;
    const Result* given = static_cast<const Result*>(plan.samples) + sample * plan.channels;

    const Point<Real> point(plan, level, index);
    int32_t pixels[kMaxCorners];
#pragma unroll
    for (int corner = 0; corner < kMaxCorners; ++corner) {
      pixels[corner] = point.pixel(plan, level, corner);
    }
    Real products[kMaxCorners] = {};
#pragma unroll 1
    for (int64_t channel = member * count; channel < plan.channels; channel += team * count) {
      Real own[count];
      load_channels(own, given + channel);
#pragma unroll
      for (int corner = 0; corner < kMaxCorners; ++corner) {
        if (pixels[corner] < 0) continue;
        Real values[count];
        load_channels(values, value + pixels[corner] * pitch + channel);
#pragma unroll
        for (int c = 0; c < count; ++c) products[corner] += own[c] * values[c];
      }
    }

#pragma unroll 1
    for (int term = 0; term < plan.term_count; ++term) {
      Real sum = 0;
#pragma unroll
      for (int corner = 0; corner < kMaxCorners; ++corner) {
        if (corner < plan.corners())
          sum += products[corner] * point.weight(corner, plan.slopes[term]);
      }
      for (int gap = team / 2; gap > 0; gap /= 2) sum += __shfl_xor_sync(kWholeWarp, sum, gap);
      if (member == 0 && item < params.items) {
        static_cast<Real*>(plan.factors)[index * plan.term_count + term] = sum;
      }
    }
  }
}

}  // namespace

void run(const FactorsTransposePlan& plan, cudaStream_t stream) {
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    visit_pack<T, Result>(plan, [&]<int count>(std::integral_constant<int, count>) {
      // Every member finds the point again, so each should have a few packs to read.
      const auto members = uint64_t(clip<int64_t>(plan.channels / count / 2, 1, kWarp));
      const int team_bits = std::bit_width(members) - 1;
      const FactorsParams params{plan,
                                 plan.batch * plan.points_per_image() << team_bits,
                                 team_bits,
                                 Divider<int64_t>(plan.points()),
                                 Divider<int64_t>(plan.heads),
                                 Divider<int64_t>(plan.queries)};
      launch_items(sample_factors_kernel<T, Result, count>, params.items, stream, params);
    });
  });
}

}  // namespace jaxops::cuda
