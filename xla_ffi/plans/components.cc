#include "plans/components.h"

namespace jaxops {

ComponentsPlan plan_components(const Call& call) {
  const bool has_workspace = call.results.size() > 2;
  call.require_arity(1, 2 + has_workspace);
  const Buffer &image = call.operands[0], &labels = call.results[0], &counts = call.results[1];
  const int connectivity = call.choice("connectivity", 27);
  const int rank = connectivity == 4 || connectivity == 8 ? 2 : 3;
  require(rank == 2 || connectivity == 6 || connectivity == 18 || connectivity == 26,
          "connectivity must be 4, 8, 6, 18 or 26");
  require(image.dtype == DType::kBool || is_integer(image.dtype),
          "the image must be bool or integers");
  ComponentsPlan plan{.shape = Volumes::of(image.dims, rank),
                      .element_bytes = element_bytes(image.dtype),
                      .most_steps = connectivity <= 6    ? 1
                                    : connectivity <= 18 ? 2
                                                         : 3,
                      .gives_areas = call.choice("gives_areas", 2) == 1,
                      .image = image.data,
                      .labels = static_cast<int32_t*>(labels.data),
                      .counts = static_cast<int32_t*>(counts.data)};
  require(labels.is(DType::kS32, image.dims) &&
              counts.is(DType::kS32, image.dims.first(image.rank() - rank)),
          "the labels must be int32 of the image's shape, and the counts of its batch shape");
  if (has_workspace) {
    const ComponentsLayout<ExactSize> layout(plan.shape.pixels());
    plan.workspace = Workspace::given(call.results[2], plan.shape.batch, layout.parts.lines);
  }
  return plan;
}

}  // namespace jaxops
