// Slice assignment: one thread for each unit of the selection, which the plan makes as wide as it
// can.
#include "cuda/kernels.h"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

template <class Unit, class Index>
struct UpdateParams {
  const Unit* value;
  Unit* corner;
  Index count;
  int rank;
  struct Axis {
    Divider<Index> size;
    Index value_stride, result_stride;
  } axes[kMaxAxes];
};

template <class Unit, class Index>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Index>)
    update_kernel(const __grid_constant__ UpdateParams<Unit, Index> p) {
  // A complex128 is a unit of 16 bytes that may be aligned to only 8.
  const bool aligned = is_aligned(p.value) && is_aligned(p.corner);
  // Unrolling would work out the trip count, by a division.
#pragma unroll 1
  for (Index item = first_item<Index>(); item < p.count; item += item_stride<Index>()) {
    Index rest = item, from = 0, to = 0;
#pragma unroll 1
    for (int a = p.rank - 1; a >= 0; --a) {
      const Index at = p.axes[a].size.split(rest);
      from += at * p.axes[a].value_stride;
      to += at * p.axes[a].result_stride;
    }
    store_pack(p.corner + to, load_pack<1>(p.value + from, aligned), aligned);
  }
}

template <class Unit, class Index>
void launch_update(const UpdatePlan& plan, cudaStream_t stream) {
  UpdateParams<Unit, Index> p{};
  p.value = static_cast<const Unit*>(plan.value);
  p.corner = static_cast<Unit*>(plan.corner);
  p.count = plan.count;
  for (const UpdatePlan::Axis& axis : plan.axes) {
    p.axes[p.rank++] = {Divider<Index>(axis.size), Index(axis.value_stride),
                        Index(axis.result_stride)};
  }
  launch_items(update_kernel<Unit, Index>, plan.count, stream, p);
}

}  // namespace

void run(const UpdatePlan& plan, cudaStream_t stream) {
  if (plan.original != plan.result && plan.result_bytes > 0) {
    check(cudaMemcpyAsync(plan.result, plan.original, plan.result_bytes, cudaMemcpyDeviceToDevice,
                          stream));
  }
  visit_element(plan.unit, [&](auto unit) {
    visit_index(plan.result_bytes / plan.unit,
                [&](auto index) { launch_update<decltype(unit), decltype(index)>(plan, stream); });
  });
}

}  // namespace jaxops::cuda
