#include "cuda/kernels/interpolate/tables.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kWeights = InterpolateLayout<ExactSize>::kWeights;
static_assert(sizeof(LineRun) == InterpolateLayout<ExactSize>::kRunBytes);

template <class Real>
struct TableParams {
  InterpolatePlan plan;
  ResizeTables<Real> tables;
  int64_t items, row_places;
  Divider<int64_t> places;  // those of the rows, and then those of the columns
};

// `at` is both a line of the output, if it is under `lines`, and a tap of the input.
template <class Real>
__device__ __forceinline__ void tabulate_place(const LineSums& sums, int64_t at, bool is_line,
                                               LineRun* runs, Real* weights) {
  const bool by_line = sums.has_short_runs();
  const int64_t line = at - sums.lines.begin, tap = at - sums.taps.begin;
  PixelRun others{0, 0};  // the taps of the line, or the lines of the tap
  if (line >= 0 && at < sums.lines.end) {
    const PixelRun taps = sums.taps_of(line);
    const int32_t begin = sums.taps.begin + taps.begin;
    const int32_t first_weight = by_line ? kWeights * at : kWeights * begin + line % kWeights;
    runs[at] = {begin, int32_t(taps.size()), first_weight, by_line ? 1 : kWeights};
    if (by_line) others = taps;
  } else if (is_line) {
    runs[at] = {0, -1, 0, 0};
  }
  if (!by_line && tap >= 0 && at < sums.taps.end) others = sums.lines_of(tap);
#pragma unroll 1
  for (int64_t other = others.begin; other < others.end; ++other) {
    const int slot = by_line ? other - others.begin : other % kWeights;
    weights[kWeights * at + slot] =
        Real(sums.weight(by_line ? line : other, by_line ? other : tap));
  }
}

template <class Real>
__global__ void __launch_bounds__(kBlockThreads, 2)
    interpolate_table_kernel(const __grid_constant__ TableParams<Real> p) {
#pragma unroll 1
  for (int64_t item = first_item<int64_t>(); item < p.items; item += item_stride<int64_t>()) {
    int64_t image = item, at = p.places.split(image);
    const int axis = at >= p.row_places;
    at -= axis * p.row_places;
    const AxisTable<Real> table = p.tables.axes[axis];
    LineRun* runs = table.runs + image * table.runs_pitch;
    const bool is_line = at < p.plan.output_sides[axis];
    const ImagePlace place = p.plan.place_of(image);
    if (!place.empty()) {
      tabulate_place(p.plan.sums_along(axis, place), at, is_line, runs,
                     table.weights + image * table.weights_pitch);
    } else if (is_line) {
      runs[at] = {0, -1, 0, 0};
    }
  }
}

}  // namespace

template <class Real>
ResizeTables<Real> tabulate(const InterpolatePlan& plan, const InterpolateLayout<ExactSize>& layout,
                            cudaStream_t stream) {
  ResizeTables<Real> tables;
  int64_t places[2];
  for (int axis = 0; axis < 2; ++axis) {
    places[axis] = greater(plan.input_sides[axis], plan.output_sides[axis]);
    tables.axes[axis] = {plan.workspace.part<LineRun>(layout.runs[axis]),
                         plan.workspace.part<Real>(layout.weights[axis]),
                         int32_t(plan.targets ? plan.output_sides[axis] : 0),
                         int32_t(plan.targets ? kWeights * places[axis] : 0)};
  }
  const int64_t items = (plan.targets ? plan.batch : 1) * (places[0] + places[1]);
  launch_items(interpolate_table_kernel<Real>, items, stream,
               {plan, tables, items, places[0], Divider<int64_t>(places[0] + places[1])});
  return tables;
}

template ResizeTables<float> tabulate(const InterpolatePlan&, const InterpolateLayout<ExactSize>&,
                                      cudaStream_t);
template ResizeTables<double> tabulate(const InterpolatePlan&, const InterpolateLayout<ExactSize>&,
                                       cudaStream_t);

}  // namespace jaxops::cuda
