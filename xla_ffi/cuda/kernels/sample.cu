// Sampling. A thread sums one pack of one head's channels over that head's points, so neighbouring
// threads read neighbouring channels of a pixel.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/point.cuh"
#include "cuda/support/divider.cuh"

namespace jaxops::cuda {
namespace {

template <class T, class Result, class P>
struct SampleParams {
  using Index = typename P::Index;

  const T* value;
  Result* samples;
  Index items, image_elements, points_per_sample;
  Divider<Index> packs, heads, queries, repeats, inner;
  Points<Sum<Result>, P> points;
};

template <class T, class Result, class P, int count>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Sum<Result>, P>)
    sample_kernel(const __grid_constant__ SampleParams<T, Result, P> p) {
  using Real = Sum<Result>;
  using Index = typename P::Index;
  using Offset = typename P::Offset;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index sample = item;
    const Index pack = count == 3 ? 0 : p.packs.split(sample);
    Index image = sample;
    const Index head = p.heads.split(image);
    image = p.queries.quotient(image);
    const Offset base = held(image * p.image_elements + (head * p.packs.divisor + pack) * count);
    if (p.repeats.divisor > 1) {  // as `SamplesPlan::points_of`
      Index outer = image;
      const Index own = p.inner.split(outer);
      const Index points_of = p.repeats.quotient(outer) * p.inner.divisor + own;
      sample -= (image - points_of) * p.queries.divisor * p.heads.divisor;
    }
    const Offset first = held(sample * p.points_per_sample);

    Real sums[count] = {};
    int32_t own = 0;
#pragma unroll 1
    for (int l = 0; l < p.points.level_count; ++l) {
      const Level<Real, P> level = p.points.levels[l];
#pragma unroll 1
      for (; own < level.end_point; ++own) {
        const Point<Real, P> point(p.points, level, first + own);
        Real weights[P::kCorners];
        point.weigh(weights, p.points, first + own);
        const Footprint<P> corners = point.footprint(base);
#pragma unroll
        for (int face = 0; face < P::kCorners; face += 4) {
          Real values[4][count];
          corners.load(values, face, p.value);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const Real weight = corners.are_read[face + i] ? weights[face + i] : 0;
#pragma unroll
            for (int c = 0; c < count; ++c) sums[c] += weight * values[i][c];
          }
        }
      }
    }
    store_channels(p.samples + Offset(item * count), sums);
  }
}

}  // namespace

void run(const SamplesPlan& plan, cudaStream_t stream) {
  if (plan.batch == 0 || plan.heads == 0 || plan.channels == 0) return;
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    visit_path<T, Result>(plan, 0, [&]<class P, int count>(P, std::integral_constant<int, count>) {
      using Index = typename P::Index;
      const int64_t packs = plan.channels / count;
      const SampleParams<T, Result, P> p{static_cast<const T*>(plan.value),
                                         static_cast<Result*>(plan.samples),
                                         Index(plan.batch * plan.queries * plan.heads * packs),
                                         Index(plan.pixels() * plan.heads * plan.channels),
                                         plan.points(),
                                         Divider<Index>(packs),
                                         Divider<Index>(plan.heads),
                                         Divider<Index>(plan.queries),
                                         Divider<Index>(plan.repeats),
                                         Divider<Index>(plan.inner),
                                         {plan, Numbering::kElements}};
      launch_items(sample_kernel<T, Result, P, count>, p.items, stream, p);
    });
  });
}

}  // namespace jaxops::cuda
