// The launches that resize, and what they share.
#pragma once

#include "cuda/kernels/interpolate/tables.cuh"
#include "cuda/support/channels.cuh"
#include "cuda/support/divider.cuh"
#include "cuda/support/launch.cuh"

namespace jaxops::cuda {

void copy_nearest(const InterpolatePlan& plan, cudaStream_t stream);

template <class Real>
void resize_in_one_pass(const InterpolatePlan& plan, const ResizeTables<Real>& tables,
                        cudaStream_t stream);

// `between` has room for the image after the first pass, which is down it if `is_down_first`.
template <class Real>
void resize_in_two_passes(const InterpolatePlan& plan, const ResizeTables<Real>& tables,
                          Real* between, bool is_down_first, cudaStream_t stream);

// A bound on the runs of an axis, where all images have the same.
inline double most_taps(const InterpolatePlan& plan, int axis) {
  const ResizeAxis whole = plan.sums_along(axis, plan.place_of(0)).axis;
  return plan.is_transpose ? whole.most_results() : whole.most_sources();
}

// Bounds every index of a call: the arrays, the image between two passes, and the tables.
inline int64_t largest_index(const InterpolatePlan& plan) {
  const auto [h, w] = plan.input_sides;
  const auto [height, width] = plan.output_sides;
  return 4 * plan.batch * plan.channels * greater(h * w, height * width);
}

// A thread takes up to eight rows of its column, as long as enough threads remain to fill a GPU.
inline int rows_per_thread(int64_t items) { return clip<int64_t>(items / kThreadsToFill, 1, 8); }

template <int count, class T, class Index>
__device__ __forceinline__ void store_fill(T* to, const T* values, Index image) {
  const T value = values ? values[image] : T{};
#pragma unroll
  for (int c = 0; c < count; ++c) to[c] = value;
}

}  // namespace jaxops::cuda
