// The gradient of the value, as a gather. The points arrive sorted by cell, and each pixel adds up
// those of the cells around it, in order. So that a crowded cell does not fall to one thread,
// aligned runs of 32 points of one cell are added up first, then runs of 32 runs, and so on in
// tiers. A pixel then takes at most 62 terms from each tier.
#include "cuda/kernels.h"
#include "cuda/kernels/sample/point.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kRunBits = ValueTransposePlan::kRunBits, kRun = ValueTransposePlan::kRun;
constexpr int kMaxTiers = 31 / kRunBits;

struct SpreadParams {
  ValueTransposePlan plan;
  int64_t items;
  Divider<int64_t> per_image;  // of the keys, the runs or the pixels

  Divider<int64_t> packs, heads;
  Divider<int32_t> points, sides[kMaxSampleLevels][2];
  int tier;                          // whose runs are being added up; the points are tier 0
  int32_t first_run[kMaxTiers + 2];  // of each tier

  template <class Real>
  __device__ __forceinline__ Real* run_sums(int64_t image, int tier, int32_t run,
                                            int corner) const {
    const int64_t row = int64_t(first_run[tier] + run) * plan.corners() + corner;
    return static_cast<Real*>(plan.workspace) + image * plan.workspace_per_image +
           row * plan.channels;
  }

  template <class Real>
  __device__ __forceinline__ int32_t* starts(int64_t image) const {
    return reinterpret_cast<int32_t*>(run_sums<Real>(image, 1, 0, 0) + plan.run_sums());
  }

  // Adds what the run at `place` in the sorted order gives to a pack of one corner of its cell.
  template <class T, int count>
  __device__ __forceinline__ void add(Sum<T> (&sums)[count], int64_t image, int tier, int32_t place,
                                      int corner, int64_t channel) const {
    using Real = Sum<T>;
    if (tier > 0) {
      const Real* from = run_sums<Real>(image, tier, place >> tier * kRunBits, corner) + channel;
#pragma unroll
      for (int c = 0; c < count; ++c) sums[c] += from[c];
      return;
    }
    const int64_t first = image * plan.points_per_image();
    int32_t sample = clip<int32_t>(plan.order[first + place], 0, plan.points_per_image() - 1);
    const int64_t index = first + sample;
    const SampleLevel& level = plan.level_of(points.split(sample));
    Real weight[1] = {};
    Point<Real>(plan, level, index).weigh(weight, plan, index, corner);
    const int64_t row = image * plan.queries * plan.heads + sample;
    add_channels(sums, weight[0],
                 static_cast<const T*>(plan.samples) + row * plan.channels + channel);
  }
};

template <class Real>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sample_starts_kernel(const __grid_constant__ SpreadParams params) {
  const int64_t points = params.plan.points_per_image();
  for (int64_t item = first_item<int64_t>(); item < params.items; item += item_stride<int64_t>()) {
    int64_t image = item;
    const auto key = int32_t(params.per_image.split(image));
    const int32_t* keys = params.plan.keys + image * points;
    int32_t low = 0;
    for (auto high = int32_t(points); low < high;) {
      const int32_t middle = low + (high - low) / 2;
      keys[middle] < key ? low = middle + 1 : high = middle;
    }
    params.starts<Real>(image)[key] = low;
  }
}

template <class T, int count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sample_runs_kernel(const __grid_constant__ SpreadParams params) {
  using Real = Sum<T>;
  const ValueTransposePlan& plan = params.plan;
  const int child_bits = (params.tier - 1) * kRunBits;
  for (int64_t item = first_item<int64_t>(); item < params.items; item += item_stride<int64_t>()) {
    int64_t image = item;
    const int64_t channel = params.packs.split(image) * count;
    const int corner = int(image & (plan.corners() - 1));
    image >>= plan.axes;
    const auto run = int32_t(params.per_image.split(image));
    const int32_t first = run << child_bits << kRunBits;
    const int32_t* keys = plan.keys + image * plan.points_per_image() + first;
    if (keys[0] != keys[(kRun << child_bits) - 1] || keys[0] >= plan.key_count()) continue;
    if (plan.nearest && corner > 0) continue;
    Real sums[count] = {};
#pragma unroll 1
    for (int child = 0; child < kRun; ++child) {
      params.add<T>(sums, image, params.tier - 1, first + (child << child_bits), corner, channel);
    }
    Real* to = params.run_sums<Real>(image, params.tier, run, corner) + channel;
#pragma unroll
    for (int c = 0; c < count; ++c) to[c] = sums[c];
  }
}

template <class T, int count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sample_value_kernel(const __grid_constant__ SpreadParams params) {
  using Real = Sum<T>;
  const ValueTransposePlan& plan = params.plan;
  for (int64_t item = first_item<int64_t>(); item < params.items; item += item_stride<int64_t>()) {
    int64_t image = item;
    const int64_t channel = params.packs.split(image) * count, head = params.heads.split(image);
    auto z = int32_t(params.per_image.split(image));
    int own = 0;
    while (z >= plan.levels[own + 1].first_pixel) ++own;
    const SampleLevel& level = plan.levels[own];
    z -= level.first_pixel;
    const int32_t x = params.sides[own][0].split(z), y = params.sides[own][1].split(z);

    Real sums[count] = {};
#pragma unroll 1
    for (int corner = 0; corner < (plan.nearest ? 1 : plan.corners()); ++corner) {
      // Cells are numbered by their far corners.
      int64_t cell = plan.axes == 3 ? z + 1 - (corner >> 2) : 0;
      cell = cell * (level.sides[1] + 1) + y + 1 - (corner >> 1 & 1);
      cell = cell * (level.sides[0] + 1) + x + 1 - (corner & 1);
      const int32_t* range =
          params.starts<Real>(image) + (level.first_cell + cell) * plan.heads + head;
      for (int32_t place = range[0], end = range[1]; place < end;) {
        // The longest run that starts here and fits.
        const int bits = 31 - __clz(end - place);
        const int tier = (place ? lesser(bits, __ffs(place) - 1) : bits) / kRunBits;
        params.add<T>(sums, image, tier, place, corner, channel);
        place += 1 << tier * kRunBits;
      }
    }
    store_channels(static_cast<T*>(plan.value) + item * count, sums);
  }
}

template <class T, int count>
void spread(const ValueTransposePlan& plan, cudaStream_t stream) {
  const int64_t packs = plan.channels / count;
  SpreadParams params{};
  params.plan = plan;
  params.packs = Divider<int64_t>(packs), params.heads = Divider<int64_t>(plan.heads);
  params.points = Divider<int32_t>(plan.points());
  for (int level = 0; level < plan.level_count; ++level) {
    for (int axis = 0; axis < 2; ++axis) {
      params.sides[level][axis] = Divider<int32_t>(plan.levels[level].sides[axis]);
    }
  }
  const auto launch = [&](auto kernel, int64_t per_image, int64_t threads_each) {
    params.per_image = Divider<int64_t>(per_image);
    params.items = plan.batch * per_image * threads_each;
    launch_items(kernel, params.items, stream, params);
  };
  launch(sample_starts_kernel<Sum<T>>, plan.key_count() + 1, 1);
  for (params.tier = 1; params.tier <= kMaxTiers; ++params.tier) {
    const auto runs = int32_t(plan.points_per_image() >> params.tier * kRunBits);
    params.first_run[params.tier + 1] = params.first_run[params.tier] + runs;
    launch(sample_runs_kernel<T, count>, runs, plan.corners() * packs);
  }
  launch(sample_value_kernel<T, count>, plan.pixels(), plan.heads * packs);
}

}  // namespace

void run(const ValueTransposePlan& plan, cudaStream_t stream) {
  if (plan.batch * plan.pixels() * plan.heads * plan.channels == 0) return;
  require(plan.workspace_per_image > 0, "CUDA needs has_order, and the points sorted");
  visit_float(plan.dtype, [&]<class T>(T) {
    visit_pack<T, T>(plan, [&]<int count>(std::integral_constant<int, count>) {
      spread<T, count>(plan, stream);
    });
  });
}

}  // namespace jaxops::cuda
