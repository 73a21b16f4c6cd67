#include "plans/distance.h"

namespace jaxops {

DistancePlan plan_distance(const Call& call) {
  const bool has_workspace = call.results.size() > 1;
  call.require_arity(2, 1 + has_workspace);
  const Buffer &mask = call.operands[0], &spacings = call.operands[1];
  const int rank = mask.rank() - spacings.rank() + 1;
  require(spacings.rank() > 0 && rank >= 1 && rank <= 3 &&
              spacings.is(DType::kF32, mask.dims.first(spacings.rank() - 1), {rank}),
          "spacings must be float32 of shape [..., rank], for a rank from 1 to 3");
  require(mask.dtype == DType::kBool || mask.dtype == DType::kU8 || mask.dtype == DType::kS8,
          "the mask must be bool, or integers of one byte");
  require(call.results[0].is(DType::kF32, mask.dims),
          "the distances must be float32 of the mask's shape");
  DistancePlan plan{.shape = Volumes::of(mask.dims, rank),
                    .rank = rank,
                    .mask = static_cast<const uint8_t*>(mask.data),
                    .spacings = static_cast<const float*>(spacings.data),
                    .distances = static_cast<float*>(call.results[0].data)};
  if (has_workspace) {
    const DistanceLayout<ExactSize> layout(plan.side(0), plan.side(1), plan.side(2));
    plan.workspace = Workspace::given(call.results[1], plan.shape.batch, layout.parts.lines);
  }
  return plan;
}

}  // namespace jaxops
