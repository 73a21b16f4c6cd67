// What the sampling kernels settle at compile time, and which of them a call takes.
#pragma once

#include <algorithm>

#include "cuda/support/channels.cuh"
#include "cuda/support/launch.cuh"
#include "plans/sample.h"

namespace jaxops::cuda {

// The flat path is for images that 32 bits can index. The general one is for volumes, and takes any
// other image as a volume that is one pixel deep.
template <bool is_flat>
struct Path {
  static constexpr bool kIsFlat = is_flat;
  static constexpr int kAxes = is_flat ? 2 : 3, kCorners = 1 << kAxes;
  using Index = std::conditional_t<is_flat, int32_t, int64_t>;
  using Offset = std::make_unsigned_t<Index>;  // wraps for a corner outside the image
};

// Blocks that must fit on one multiprocessor, which bounds a kernel's registers.
template <class Real, class P>
constexpr int kSampleBlocks = P::kIsFlat && sizeof(Real) == 4 ? 4 : 2;

// Calls `visit` with the Path, and with the number of channels that a thread takes as a constant.
// `largest` bounds what the kernels index besides the plan's own arrays.
template <class T, class Result, class Visit>
void visit_path(const SamplePlan& plan, int64_t largest, Visit visit) {
  constexpr int kPack = kChannelPack<Sum<Result>>;
  const int64_t rows = plan.batch * std::max<int64_t>(plan.pixels(), plan.queries) * plan.heads;
  largest = std::max({largest, rows * plan.channels,
                      plan.batch * plan.points_per_image() * std::max(plan.term_count, 2)});
  const bool is_flat =
      plan.axes == 2 && is_narrow(largest) && is_aligned(plan.coordinates, 2 * sizeof(Sum<Result>));
  const bool can_pack = plan.channels % kPack == 0 && is_aligned(plan.value, kPack * sizeof(T)) &&
                        is_aligned(plan.samples, kPack * sizeof(Result));
  if (is_flat && plan.channels == 3) return visit(Path<true>(), std::integral_constant<int, 3>());
  const auto with = [&](auto path) {
    can_pack ? visit(path, std::integral_constant<int, kPack>())
             : visit(path, std::integral_constant<int, 1>());
  };
  is_flat ? with(Path<true>()) : with(Path<false>());
}

}  // namespace jaxops::cuda
