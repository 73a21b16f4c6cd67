// The gradient of the factors. A team of up to a warp shares out one point's channels, multiplies
// each corner's pixel with the sample, and adds its products up by shuffles.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/point.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

template <class T, class Result, class P>
struct FactorsParams {
  using Index = typename P::Index;

  const T* value;
  const Result* samples;
  Sum<Result>* factors;
  Index items, image_elements, channels;
  int team_bits;
  Divider<Index> points_per_sample, heads, queries;
  Points<Sum<Result>, P> points;
};

template <class T, class Result, class P, int count>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Sum<Result>, P>)
    sample_factors_kernel(const __grid_constant__ FactorsParams<T, Result, P> p) {
  using Real = Sum<Result>;
  using Index = typename P::Index;
  using Offset = typename P::Offset;
  // A colour pixel is one thread's, so it has no team.
  const int team_bits = count == 3 ? 0 : p.team_bits;
  const int team = 1 << team_bits, member = threadIdx.x & (team - 1);
  // Threads past the end repeat the last point, since a shuffle needs the whole warp.
#pragma unroll 1
  for (Index item = first_item<Index>(); item - Index(threadIdx.x % kWarp) < p.items;
       item += item_stride<Index>()) {
    const Index index = lesser<Index>(item, p.items - 1) >> team_bits;
    Index sample = index;
    const Level<Real, P>& level = p.points.level_of(int32_t(p.points_per_sample.split(sample)));
    Index query = sample;
    const Index head = p.heads.split(query);
    const Offset base = p.queries.quotient(query) * p.image_elements + head * p.channels;
    const Point<Real, P> point(p.points, level, index);
    const Footprint<P> corners = point.footprint(base);
    const Offset row = held(sample * p.channels);

    Real products[P::kCorners] = {};
#pragma unroll 1
    for (Index channel = member * count; channel < (count == 3 ? 3 : p.channels);
         channel += team * count) {
      Real own[count];
      load_channels(own, p.samples + Offset(row + channel));
#pragma unroll
      for (int face = 0; face < P::kCorners; face += 4) {
        Real values[4][count];
        corners.load(values, face, p.value + Offset(channel));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
          for (int c = 0; c < count; ++c) products[face + i] += own[c] * values[i][c];
        }
      }
    }
    // A sample that is not finite must not reach a corner that was not read.
#pragma unroll
    for (int corner = 0; corner < P::kCorners; ++corner) {
      products[corner] = corners.are_read[corner] ? products[corner] : 0;
    }
#pragma unroll 1
    for (int gap = team / 2; gap > 0; gap /= 2) {
#pragma unroll
      for (Real& product : products) product += __shfl_xor_sync(kWholeWarp, product, gap);
    }
    point.interpolate(products);

#pragma unroll 1
    for (int term = member; item < p.items && term < p.points.term_count; term += team) {
      p.factors[Offset(index * p.points.term_count + term)] =
          point.choose(products, p.points.slope_of(term));
    }
  }
}

// Every member finds the point again, so each should have a few packs to read.
int team_bits_for(int64_t packs) {
  return std::bit_width(uint64_t(clip<int64_t>(packs / 2, 1, kWarp))) - 1;
}

}  // namespace

void run(const FactorsTransposePlan& plan, cudaStream_t stream) {
  if (plan.batch == 0 || plan.heads == 0 || plan.queries == 0) return;
  const int64_t points = plan.batch * plan.points_per_image();
  const int64_t most_threads = points << team_bits_for(plan.channels);
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    const auto launch = [&]<class P, int count>(P, std::integral_constant<int, count>) {
      using Index = typename P::Index;
      const int team_bits = team_bits_for(plan.channels / count);
      const FactorsParams<T, Result, P> p{static_cast<const T*>(plan.value),
                                          static_cast<const Result*>(plan.samples),
                                          static_cast<Sum<Result>*>(plan.factors),
                                          Index(points << team_bits),
                                          Index(plan.pixels() * plan.heads * plan.channels),
                                          Index(plan.channels),
                                          team_bits,
                                          Divider<Index>(plan.points()),
                                          Divider<Index>(plan.heads),
                                          Divider<Index>(plan.queries),
                                          {plan, Numbering::kElements}};
      launch_items(sample_factors_kernel<T, Result, P, count>, p.items, stream, p);
    };
    visit_path<T, Result>(plan, most_threads, launch);
  });
}

}  // namespace jaxops::cuda
