// Resizing and its transpose. A first launch tabulates the weights, and one or two more apply them.
#include "cuda/kernels.h"
#include "cuda/kernels/interpolate/passes.cuh"

namespace jaxops::cuda {

void run(const InterpolatePlan& plan, cudaStream_t stream) {
  if (plan.is_empty()) return;
  if (plan.copies()) return copy_nearest(plan, stream);
  require(plan.workspace.data, "the CUDA kernels need a workspace");
  const auto [h, w] = plan.input_sides;
  const auto [height, width] = plan.output_sides;
  std::optional<std::array<int64_t, 4>> sides;
  if (!plan.targets) sides = {h, w, height, width};

  visit_wide(plan.dtype, [&]<class Real>(Real) {
    using Layout = InterpolateLayout<ExactSize>;
    const Layout::Sides input{plan.input_sides[0], plan.input_sides[1]};
    const Layout::Sides output{plan.output_sides[0], plan.output_sides[1]};
    const Layout layout(input, output, plan.channels, sizeof(Real), true);
    const ResizeTables<Real> tables = tabulate<Real>(plan, layout, stream);
    const bool has_room = layout.parts.lines <= plan.workspace.lines;
    if (has_room && wants_two_passes(plan.mode, plan.is_transpose, sides)) {
      const bool is_down_first = Layout::pixels_between(input, output) == output[0] * input[1];
      resize_in_two_passes(plan, tables, plan.workspace.part<Real>(layout.between), is_down_first,
                           stream);
    } else {
      resize_in_one_pass(plan, tables, stream);
    }
  });
}

}  // namespace jaxops::cuda
