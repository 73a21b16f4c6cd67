// The distance transform. The scan takes the longest axis, so that a later pass has at least as
// many lines as each line has pixels. Axes of one pixel are left out.
#include "cuda/kernels.h"
#include "cuda/kernels/distance/passes.cuh"

namespace jaxops::cuda {

void run(const DistancePlan& plan, cudaStream_t stream) {
  if (plan.shape.batch == 0 || plan.shape.pixels() == 0) return;
  require(plan.workspace.data, "the CUDA kernels need a workspace");
  const DistanceLayout<ExactSize> layout(plan.side(0), plan.side(1), plan.side(2));
  float* spare = plan.workspace.part<float>(layout.squares);

  int longest = 0, later[2], later_count = 0;
  for (int axis = 1; axis < 3; ++axis)
    longest = plan.side(axis) > plan.side(longest) ? axis : longest;
  for (int axis = 0; axis < 3; ++axis) {
    if (axis != longest && plan.side(axis) > 1) later[later_count++] = axis;
  }

  // The passes write to the result and to the spare array in turn, and end in the result.
  const auto result_of = [&](int pass) -> PassResult {
    constexpr AxisOrder kEndingIn[] = {{1, 2, 0}, {0, 2, 1}, {0, 1, 2}};
    const bool is_last = pass == later_count;
    return {(later_count - pass) % 2 ? spare : plan.distances, kEndingIn[is_last ? 2 : later[pass]],
            is_last};
  };
  scan_lines(plan, longest, plan.workspace.part<char>(layout.words), result_of(0), stream);
  for (int pass = 0; pass < later_count; ++pass) {
    const PassResult earlier = result_of(pass);
    lower_lines(plan, earlier.data, earlier.order, plan.workspace.part<uint16_t>(layout.nearest),
                result_of(pass + 1), stream);
  }
}

}  // namespace jaxops::cuda
