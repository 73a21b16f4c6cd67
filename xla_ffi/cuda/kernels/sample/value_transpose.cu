// The gradient of the value, as a gather. The points are sorted by cell, and each pixel adds up
// those of the cells around it, in order. So that a crowded cell does not fall to one thread,
// aligned runs of points of one cell are added up first, then runs of runs, and so on in tiers.
// From each tier of each cell, a pixel then takes fewer terms than two runs have.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/sorted_points.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/stream_memory.h"

namespace jaxops::cuda {
namespace {

constexpr int kMaxTiers = 31 / kShortRunBits;

template <class Real, class P>
struct TransposeParams {
  using Index = typename P::Index;
  using Offset = typename P::Offset;

  SortedPoints<Real> sorted;
  Real* run_sums;  // [segments, runs of all tiers, corners, channels]
  const void* samples;
  void* value;
  Index items, length, queries, channels, runs_per_segment;
  uint32_t cells;
  int axes, read_corners, run_bits;
  Divider<Index> packs, heads;
  Divider<Index> per_segment;  // of the runs or the pixels

  int tier;                           // whose runs are being added up; the points are tier 0
  uint32_t first_run[kMaxTiers + 2];  // of each tier

  struct {
    int32_t first_pixel;
    uint32_t first_cell;
    Divider<int32_t> width, height;
  } levels[kMaxSampleLevels + 1];

  __device__ __forceinline__ int corner_bits() const { return P::kIsFlat ? 2 : axes; }

  // The sums of the run of a tier that starts at `place`.
  __device__ __forceinline__ Real* sums_of(Index segment, int of_tier, uint32_t place, int corner,
                                           Index channel) const {
    const Offset run =
        segment * runs_per_segment + first_run[of_tier] + (place >> of_tier * run_bits);
    return run_sums + Offset(((run << corner_bits()) + corner) * channels + channel);
  }

  // Whether the run of this launch's tier that starts at `place` lies in one cell.
  __device__ __forceinline__ bool is_whole(Index segment, uint32_t place) const {
    const Keyed* first = sorted.order + Offset(segment * length + place);
    return first->key < cells && first->key == first[(1 << tier * run_bits) - 1].key;
  }

  // A pack of the sample of a head's first query.
  template <class T>
  __device__ __forceinline__ const T* first_sample(Index image, Index head, Index channel) const {
    const Offset row = image * queries * heads.divisor + head;
    return static_cast<const T*>(samples) + Offset(row * channels + channel);
  }

  // From there to the sample of the point at a place in the whole order.
  __device__ __forceinline__ Offset sample_offset(Offset place) const {
    return Offset(__ldg(&sorted.order[place].value)) * Offset(heads.divisor * channels);
  }
};

// A thread adds up one pack of a run of points, for four corners.
template <class T, class P, int count>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Sum<T>, P>)
    sample_runs_kernel(const __grid_constant__ TransposeParams<Sum<T>, P> p) {
  using Real = Sum<T>;
  using Index = typename P::Index;
  constexpr int kPack = kChannelPack<Real>;
  const int face_bits = p.corner_bits() - 2;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index segment = item;
    const Index channel = p.packs.split(segment) * count;
    const int face = 4 * int(segment & face_bits);
    segment >>= face_bits;
    const uint32_t first = uint32_t(p.per_segment.split(segment)) << p.run_bits;
    if (!p.is_whole(segment, first)) continue;
    Index image = segment;
    const Index head = p.heads.split(image);
    const T* samples = p.template first_sample<T>(image, head, channel);

    Real sums[4][count] = {};
#pragma unroll 2
    for (int step = 0; step < 1 << p.run_bits; ++step) {
      const typename P::Offset place = segment * p.length + first + step;
      const Real* from = p.sorted.weights + (size_t(place) << p.corner_bits()) + face;
      Real values[count], weights[4 / kPack][kPack];
      load_channels(values, samples + p.sample_offset(place));
#pragma unroll
      for (int i = 0; i < 4 / kPack; ++i) load_channels(weights[i], from + i * kPack);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
#pragma unroll
        for (int c = 0; c < count; ++c) sums[i][c] += weights[i / kPack][i % kPack] * values[c];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      store_channels(p.sums_of(segment, 1, first, face + i, channel), sums[i]);
  }
}

// A thread adds up one channel of a run of runs, for one corner.
template <class Real, class P>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Real, P>)
    sample_tiers_kernel(const __grid_constant__ TransposeParams<Real, P> p) {
  using Index = typename P::Index;
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.items; item += item_stride<Index>()) {
    Index segment = item;
    const Index channel = p.packs.split(segment);
    const int corner = int(segment & ((1 << p.corner_bits()) - 1));
    segment >>= p.corner_bits();
    const uint32_t first = uint32_t(p.per_segment.split(segment)) << p.tier * p.run_bits;
    if (!p.is_whole(segment, first)) continue;
    const Real* from = p.sums_of(segment, p.tier - 1, first, corner, channel);
    Real sum = 0;
#pragma unroll 8
    for (int run = 0; run < 1 << p.run_bits; ++run)
      sum += from[(run << p.corner_bits()) * p.channels];
    *p.sums_of(segment, p.tier, first, corner, channel) = sum;
  }
}

// A thread adds up one pack of one head of a pixel.
template <class T, class P, int count>
__global__ void __launch_bounds__(kBlockThreads, kSampleBlocks<Sum<T>, P>)
    sample_value_kernel(const __grid_constant__ TransposeParams<Sum<T>, P> p) {
  using Real = Sum<T>;
  using Index = typename P::Index;
  using Offset = typename P::Offset;
  // The last come first: a pyramid's coarse levels are last, and their cells hold the most points.
#pragma unroll 1
  for (Index item = p.items - 1 - first_item<Index>(); item >= 0; item -= item_stride<Index>()) {
    Index image = item;
    const Index channel = count == 3 ? 0 : p.packs.split(image) * count;
    const Index head = p.heads.split(image);
    auto z = int32_t(p.per_segment.split(image));
    int own = 0;
    while (z >= p.levels[own + 1].first_pixel) ++own;
    const auto& level = p.levels[own];
    z -= level.first_pixel;
    const int32_t x = level.width.split(z), y = P::kIsFlat ? z : level.height.split(z);

    // This pixel is corner 0 of the cell whose far corner is one further on each axis.
    const uint32_t row = level.width.divisor + 1;
    const uint32_t plane = p.corner_bits() == 3 ? row * (level.height.divisor + 1) : 0;
    const Index segment = image * p.heads.divisor + head;
    const Offset own_cell =
        Offset(segment) * p.cells + level.first_cell + (z + 1) * plane + (y + 1) * row + x + 1;
    const Offset first = segment * p.length;
    const T* samples = p.template first_sample<T>(image, head, channel);

    Real sums[count] = {};
#pragma unroll 1
    for (int corner = 0; corner < p.read_corners; ++corner) {
      const Offset cell =
          own_cell - (corner & 1) - (corner & 2 ? row : 0) - (corner & 4 ? plane : 0);
      const PlaceRange range = p.sorted.ranges[cell];
      const uint32_t in_run = (1 << p.run_bits) - 1, runs_begin = (range.begin + in_run) & ~in_run;
      const uint32_t runs_end = greater(range.end & ~in_run, runs_begin);

      // One loop takes the points before the runs and those after, so that a warp stays together.
      const uint32_t in_runs = runs_end - runs_begin;
      const Real* weights = p.sorted.weights + corner;
#pragma unroll 4
      for (uint32_t next = range.begin; next < range.end - in_runs; ++next) {
        const Offset place = first + (next < runs_begin ? next : next + in_runs);
        add_channels(sums, __ldg(weights + (size_t(place) << p.corner_bits())),
                     samples + p.sample_offset(place));
      }
#pragma unroll 1
      for (uint32_t place = runs_begin; place < runs_end;) {
        // The longest run that starts here and fits.
        const int bits = 31 - __clz(runs_end - place);
        const int most = place ? lesser(bits, __ffs(place) - 1) : bits;
        const int tier = p.run_bits == kShortRunBits ? most / kShortRunBits : most / kLongRunBits;
        add_channels(sums, Real(1), p.sums_of(segment, tier, place, corner, channel));
        place += 1 << tier * p.run_bits;
      }
    }
    store_channels(static_cast<T*>(p.value) + Offset(item * count), sums);
  }
}

template <class T, class P, int count>
void launch_transpose(const ValueTransposePlan& plan, const Workspace& workspace,
                      cudaStream_t stream) {
  using Real = Sum<T>;
  using Index = typename P::Index;
  const ValueTransposeLayout<ExactSize> layout = plan.layout();
  TransposeParams<Real, P> p{};
  p.sorted = sort_points<Real, P>(plan, workspace, stream);
  p.run_sums = workspace.part<Real>(layout.run_sums);
  p.samples = plan.samples, p.value = plan.value;
  p.length = Index(plan.queries * plan.points());
  p.run_bits = layout.run_bits, p.runs_per_segment = Index(layout.runs_in(p.length));
  p.queries = Index(plan.queries), p.channels = Index(plan.channels);
  p.cells = uint32_t(plan.cells());
  p.axes = plan.axes, p.read_corners = plan.nearest ? 1 : plan.corners();
  p.heads = Divider<Index>(plan.heads);
  for (int i = 0; i <= plan.level_count; ++i) {
    const SampleLevel& level = plan.levels[i];
    p.levels[i] = {level.first_pixel, uint32_t(level.first_cell), Divider<int32_t>(level.sides[0]),
                   Divider<int32_t>(level.sides[1])};
  }
  const auto launch = [&](auto kernel, int64_t per_segment, int64_t parts, int64_t packs) {
    p.per_segment = Divider<Index>(per_segment), p.packs = Divider<Index>(packs);
    p.items = Index(plan.batch * plan.heads * per_segment * parts * packs);
    launch_items(kernel, p.items, stream, p);
  };
  for (p.tier = 1; p.tier <= kMaxTiers; ++p.tier) {
    const auto runs = uint32_t(int64_t(p.length) >> p.tier * p.run_bits);
    p.first_run[p.tier + 1] = p.first_run[p.tier] + runs;
    p.tier == 1
        ? launch(sample_runs_kernel<T, P, count>, runs, plan.corners() / 4, plan.channels / count)
        : launch(sample_tiers_kernel<Real, P>, runs, plan.corners(), plan.channels);
  }
  launch(sample_value_kernel<T, P, count>, plan.pixels(), 1, plan.channels / count);
}

}  // namespace

void run(const ValueTransposePlan& plan, cudaStream_t stream) {
  if (plan.batch == 0 || plan.pixels() == 0 || plan.heads == 0 || plan.channels == 0) return;
  require(plan.queries * plan.points() < INT32_MAX && plan.cells() < INT32_MAX,
          "the points and the cells of a head must fit int32");
  const HeldWorkspace workspace(plan.workspace, stream);
  // No part has elements of less than four bytes.
  const int64_t largest = plan.batch * int64_t(plan.layout().parts.lines) * (kLineBytes / 4);
  visit_float(plan.dtype, [&]<class T>(T) {
    visit_path<T, T>(plan, largest, [&]<class P, int count>(P, std::integral_constant<int, count>) {
      launch_transpose<T, P, count>(plan, workspace, stream);
    });
  });
}

}  // namespace jaxops::cuda
