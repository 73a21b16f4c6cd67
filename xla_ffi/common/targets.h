// The custom-call targets. A name, with its operands and attributes, is a stored format (see
// docs/sharding-and-export.md): to change one, add a new version and keep the old.
#pragma once

#include <variant>

#include "common/crop_plan.h"
#include "common/decode_plan.h"
#include "common/mask_plan.h"
#include "common/remap_plan.h"
#include "common/update_plan.h"

namespace jaxops {

using Plan = std::variant<CropPlan, RemapPlan, FoldPlan, UpdatePlan, MaskPlan, DecodePlan>;

struct Target {
  const char* name;
  Plan (*plan)(const Call&);
};

template <auto planner>
Plan any_plan(const Call& call) {
  return planner(call);
}

inline constexpr Target kTargets[] = {
    {"jaxops_crop_v1", any_plan<plan_crop>},
    {"jaxops_remap_v1", any_plan<plan_remap>},
    {"jaxops_fold_v1", any_plan<plan_fold>},
    {"jaxops_update_v1", any_plan<plan_update>},
    {"jaxops_assemble_v1", any_plan<plan_assemble>},
    {"jaxops_assemble_protos_transpose_v1", any_plan<plan_protos_transpose>},
    {"jaxops_assemble_coeffs_transpose_v1", any_plan<plan_coeffs_transpose>},
    {"jaxops_mask_bce_v1", any_plan<plan_loss>},
    {"jaxops_mask_bce_tangent_v1", any_plan<plan_loss_tangent>},
    {"jaxops_mask_bce_gradient_v1", any_plan<plan_loss_gradient>},
    {"jaxops_decode_v1", any_plan<plan_decode>},
};

}  // namespace jaxops
