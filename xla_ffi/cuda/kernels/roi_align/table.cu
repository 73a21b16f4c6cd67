// Fills the table. This is the only part of the transpose that places samples, which needs doubles.
#include "cuda/kernels/roi_align/table.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

template <class Real>
struct TableParams {
  RoiPlan plan;
  BoxTable<Real> table;
  int64_t items;
  Divider<int64_t> inner, outer;  // the two axes of the items, after the image

  __device__ __forceinline__ int64_t in_batch(int64_t image, int64_t box) const {
    return image * plan.count + table.first_box + box;
  }
};

// Writes the weights of the bins that read a strip, whose number along its own axis is `strip`.
//
// The weights of a strip and a bin go to the slot `strip + bin_stride * bin`. Bins lie in order, so
// no two such pairs share a slot. For a box of negative length, the strips count backwards.
template <class Real>
__device__ __forceinline__ StripReach weigh_strip(const TableParams<Real>& p, int64_t box, int axis,
                                                  int32_t strip, Real* weights) {
  const int level = p.plan.template level_of<Real>(box);
  if (level < 0) return {};
  const RoiLevel& map = p.plan.levels[level];
  const Window window = p.plan.template reach<Real>(box, map);
  const int32_t low = strip * kStrip, high = low + kStrip;
  if (high <= (axis ? window.y1 : window.x1) || low >= (axis ? window.y2 : window.x2)) return {};

  const RoiAxis along = p.plan.template axis_of<Real>(box, map, axis);
  const BinRange bins = along.bins_reaching(low, high);
  const int32_t strips = axis ? p.table.strips - p.table.column_strips : p.table.column_strips;
  const uint32_t first_slot =
      (axis ? p.table.column_slots : 0) + (along.length < 0 ? strips - 1 - strip : strip);
  StripReach reach{};
#pragma unroll 1
  for (int32_t bin = bins.begin; bin < bins.end; ++bin) {
    static_assert(kStrip == 2);
    Real first = 0, second = 0;
    along.samples<Real>(bin).for_each_tap(low, high, [&](int32_t pixel, Real weight) {
      first = pixel == low ? weight : first, second = pixel == low ? second : weight;
    });
    const bool reads = first != 0 || second != 0;
    if (!reads && reach.bins == 0) continue;
    const uint32_t slot = first_slot + p.table.bin_stride * bin;
    if (reach.bins == 0) reach.first_bin = bin, reach.slot = slot;
    if (reads) reach.bins = bin - reach.first_bin + 1;
    weights[size_t(slot) * kStrip] = first, weights[size_t(slot) * kStrip + 1] = second;
  }
  return reach;
}

// A thread takes one strip of one box.
template <class Real>
__global__ void __launch_bounds__(kBlockThreads, sizeof(Real) == 4 ? 4 : 2)
    roi_align_table_kernel(const __grid_constant__ TableParams<Real> p) {
  const BoxTable<Real>& table = p.table;
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < p.items; item += item_stride<int64_t>()) {
    int64_t row = item;
    const auto strip = int32_t(p.inner.split(row));
    int64_t image = row;
    const int64_t box = p.outer.split(image);
    const int axis = strip >= table.column_strips;
    table.reaches[item] =
        weigh_strip(p, p.in_batch(image, box), axis, axis ? strip - table.column_strips : strip,
                    table.weights + row * table.slots * kStrip);
  }
}

// A warp makes one word of hits.
template <class Real>
__global__ void __launch_bounds__(kBlockThreads)
    roi_align_hits_kernel(const __grid_constant__ TableParams<Real> p) {
  const BoxTable<Real>& table = p.table;
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < p.items; item += item_stride<int64_t>()) {
    int64_t image = item / kWarp;
    const int64_t row = p.inner.split(image), box = table.box_of(p.outer.split(image), lane);
    bool hits = box < table.boxes;
    if (hits && row < table.strips) {
      hits = table.reaches[(image * table.boxes + box) * table.strips + row].bins > 0;
    } else if (hits) {
      const int64_t own = p.in_batch(image, box), level = p.plan.template level_of<Real>(own);
      hits = level >= 0 && level * p.plan.stack + p.plan.place_in_stack(own) == row - table.strips;
    }
    const unsigned word = __ballot_sync(kWholeWarp, hits);
    if (lane == 0) table.hits[item / kWarp] = word;
  }
}

}  // namespace

template <class Real>
BoxTable<Real> tabulate_boxes(const RoiTransposePlan& plan, const Workspace& workspace,
                              int64_t first_box, cudaStream_t stream) {
  const TableShape<ExactSize> shape = plan.table_shape();
  const TableLayout<ExactSize> layout = plan.layout();
  BoxTable<Real> table{};
  table.first_box = first_box, table.boxes = lesser(plan.chunk, plan.count - first_box);
  table.reaches = workspace.part<StripReach>(layout.reaches);
  table.weights = workspace.part<Real>(layout.weights);
  table.hits = workspace.part<unsigned>(layout.hits);
  table.column_strips = int32_t(shape.strips[0]), table.strips = int32_t(shape.all_strips());
  table.column_slots = uint32_t(shape.slots(0));
  table.slots = uint32_t(shape.slots(0) + shape.slots(1));
  table.bin_stride = uint32_t(shape.bin_stride());
  // Dealers shorten the series of boxes on a crowded tile, and cost some work on every other.
  const int dealers = table.boxes / plan.stack >= 16 ? kMostDealers : 1;
  table.dealer_bits = std::countr_zero(unsigned(dealers));
  table.words = dealers * ceil_div(table.boxes, 32 * dealers);
  table.hit_rows = table.strips + int64_t(shape.maps);

  const auto launch = [&](auto kernel, int64_t outer, int64_t inner, int threads_each) {
    const int64_t items = plan.batch * outer * inner * threads_each;
    launch_items(
        kernel, items, stream,
        TableParams<Real>{plan, table, items, Divider<int64_t>(inner), Divider<int64_t>(outer)});
  };
  launch(roi_align_table_kernel<Real>, table.boxes, table.strips, 1);
  launch(roi_align_hits_kernel<Real>, table.words, table.hit_rows, kWarp);
  return table;
}

template BoxTable<float> tabulate_boxes(const RoiTransposePlan&, const Workspace&, int64_t,
                                        cudaStream_t);
template BoxTable<double> tabulate_boxes(const RoiTransposePlan&, const Workspace&, int64_t,
                                         cudaStream_t);

}  // namespace jaxops::cuda
