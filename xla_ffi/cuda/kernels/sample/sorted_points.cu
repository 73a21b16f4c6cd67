// Gives each point its cell as a key, sorts the keys, and then records what each place holds.
#include "cuda/kernels/sample/point.cuh"
#include "cuda/kernels/sample/sorted_points.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/radix_sort.cuh"

namespace jaxops::cuda {
namespace {

template <class Real, class P>
struct SortParams {
  using Index = typename P::Index;

  Keyed* order;  // until they are recorded, the values number the points of a segment
  Real* weights;
  PlaceRange* ranges;
  Index items, queries;
  uint32_t cells;
  Divider<Index> length, heads;
  Divider<int32_t> points_per_sample;
  Points<Real, P> points;

  // The number in the whole batch of a query's point.
  __device__ __forceinline__ Index index_of(Index segment, int32_t query, int32_t own) const {
    const Index head = heads.split(segment);
    return ((segment * queries + query) * heads.divisor + head) * points_per_sample.divisor + own;
  }
};

template <class Real, class P>
__global__ void __launch_bounds__(kBlockThreads)
    sample_keys_kernel(const __grid_constant__ SortParams<Real, P> p) {
  using Index = typename P::Index;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index segment = item;
    const auto place = int32_t(p.length.split(segment));
    int32_t query = place;
    const int32_t own = p.points_per_sample.split(query);
    const Point<Real, P> point(p.points, p.points.level_of(own), p.index_of(segment, query, own));
    p.order[item] = {point.has_cell() ? uint32_t(point.offset()) : p.cells, place};
  }
}

template <class Real, class P>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Real, P>)
    sample_records_kernel(const __grid_constant__ SortParams<Real, P> p) {
  using Index = typename P::Index;
  const int corners = P::kIsFlat || !p.points.has_depth ? 4 : 8;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index segment = item;
    const auto place = uint32_t(p.length.split(segment));
    Keyed* entry = p.order + item;
    const uint32_t cell = entry->key;
    if (cell == p.cells) continue;
    const bool is_first = place == 0 || entry[-1].key != cell;
    const bool is_last = place + 1 == uint32_t(p.length.divisor) || entry[1].key != cell;

    int32_t query = entry->value;
    const int32_t own = p.points_per_sample.split(query);
    const Index index = p.index_of(segment, query, own);
    Real weights[P::kCorners];
    Point<Real, P>(p.points, p.points.level_of(own), index).weigh(weights, p.points, index);

    entry->value = query;
    constexpr int kPack = kChannelPack<Real>;
#pragma unroll
    for (int first = 0; first < P::kCorners; first += kPack) {
      Real pack[kPack];
#pragma unroll
      for (int i = 0; i < kPack; ++i) pack[i] = weights[first + i];
      if (first < corners) store_channels(p.weights + size_t(item) * corners + first, pack);
    }
    PlaceRange& range = p.ranges[segment * Index(p.cells) + Index(cell)];
    if (is_first) range.begin = place;
    if (is_last) range.end = place + 1;
  }
}

}  // namespace

template <class Real, class P>
SortedPoints<Real> sort_points(const ValueTransposePlan& plan, const Workspace& workspace,
                               cudaStream_t stream) {
  using Index = typename P::Index;
  const ValueTransposeLayout<ExactSize> layout = plan.layout();
  const int64_t segments = plan.batch * plan.heads, length = plan.queries * plan.points();
  SortParams<Real, P> p{workspace.part<Keyed>(layout.order),
                        workspace.part<Real>(layout.weights),
                        workspace.part<PlaceRange>(layout.ranges),
                        Index(segments * length),
                        Index(plan.queries),
                        uint32_t(plan.cells()),
                        Divider<Index>(length),
                        Divider<Index>(plan.heads),
                        Divider<int32_t>(plan.points()),
                        {plan, Numbering::kCells}};
  const RadixSort sort(workspace, layout.sort, segments, int32_t(length));
  const int key_bits = std::bit_width(p.cells);
  SortParams<Real, P> unsorted = p;
  unsorted.order = sort.input(p.order, key_bits);
  launch_items(sample_keys_kernel<Real, P>, p.items, stream, unsorted);
  sort(p.order, key_bits, stream);
  zero_async(p.ranges, segments * p.cells * sizeof(PlaceRange), stream);
  launch_items(sample_records_kernel<Real, P>, p.items, stream, p);
  return {p.order, p.weights, p.ranges};
}

#define JAXOPS_INSTANTIATE(Real, is_flat)                                                 \
  template SortedPoints<Real> sort_points<Real, Path<is_flat>>(const ValueTransposePlan&, \
                                                               const Workspace&, cudaStream_t)
JAXOPS_INSTANTIATE(float, true);
JAXOPS_INSTANTIATE(float, false);
JAXOPS_INSTANTIATE(double, true);
JAXOPS_INSTANTIATE(double, false);
#undef JAXOPS_INSTANTIATE

}  // namespace jaxops::cuda
