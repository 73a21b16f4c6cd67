// The table of custom-call targets, from which the handlers, the declarations of every back end's
// kernels and the list of random calls are all made.
//
// A target's name, operands and attributes are a stored format (see docs/sharding-and-export.md):
// to change one, add a new version and keep the old.
#pragma once

#include <algorithm>

#include "plans/assignment.h"
#include "plans/components.h"
#include "plans/crop.h"
#include "plans/decode.h"
#include "plans/distance.h"
#include "plans/encode_rle.h"
#include "plans/fold.h"
#include "plans/interpolate.h"
#include "plans/mask_head.h"
#include "plans/mask_iou.h"
#include "plans/measure.h"
#include "plans/nms.h"
#include "plans/paste.h"
#include "plans/polygons.h"
#include "plans/remap.h"
#include "plans/roi_align.h"
#include "plans/sample.h"
#include "plans/update.h"

// TARGET(the name after "jaxops_", its planner)
#define JAXOPS_TARGETS(TARGET)                                            \
  TARGET(crop_v1, plan_crop)                                              \
  TARGET(remap_v1, plan_remap)                                            \
  TARGET(fold_v1, plan_fold)                                              \
  TARGET(binned_fold_v1, plan_binned_fold)                                \
  TARGET(update_v1, plan_update)                                          \
  TARGET(assemble_v1, plan_assemble)                                      \
  TARGET(assemble_protos_transpose_v1, plan_protos_transpose)             \
  TARGET(assemble_coeffs_transpose_v1, plan_coeffs_transpose)             \
  TARGET(mask_bce_v1, plan_loss)                                          \
  TARGET(mask_bce_tangent_v1, plan_loss_tangent)                          \
  TARGET(mask_bce_gradient_v1, plan_loss_gradient)                        \
  TARGET(decode_v1, plan_decode)                                          \
  TARGET(decode_v2, plan_decode_with_sizes)                               \
  TARGET(paste_v1, plan_paste)                                            \
  TARGET(encode_rle_v1, plan_encode_rle)                                  \
  TARGET(encode_rle_v2, plan_encode_rle_in_parts)                         \
  TARGET(nms_v1, plan_nms)                                                \
  TARGET(nms_v2, plan_nms_with_words)                                     \
  TARGET(nms_v3, plan_nms_with_workspace)                                 \
  TARGET(roi_align_v1, plan_roi_align)                                    \
  TARGET(roi_align_v2, plan_roi_align_with_sources)                       \
  TARGET(roi_align_transpose_v1, plan_roi_align_transpose)                \
  TARGET(roi_align_transpose_v2, plan_roi_align_transpose_with_sources)   \
  TARGET(roi_align_transpose_v3, plan_roi_align_transpose_with_workspace) \
  TARGET(sample_v1, plan_sample)                                          \
  TARGET(sample_v2, plan_sample_at_shared_points)                         \
  TARGET(sample_value_transpose_v1, plan_value_transpose)                 \
  TARGET(sample_value_transpose_v2, plan_value_transpose_with_workspace)  \
  TARGET(sample_factors_transpose_v1, plan_factors_transpose)             \
  TARGET(assignment_v1, plan_assignment)                                  \
  TARGET(interpolate_v1, plan_interpolate)                                \
  TARGET(interpolate_transpose_v1, plan_interpolate_transpose)            \
  TARGET(components_v1, plan_components)                                  \
  TARGET(measure_v1, plan_measure)                                        \
  TARGET(distance_v1, plan_distance)                                      \
  TARGET(polygons_v1, plan_polygons)                                      \
  TARGET(mask_iou_v1, plan_mask_iou)

namespace jaxops {

template <auto planner>
using PlanOf = decltype(planner(std::declval<const Call&>()));

// A plan with a member `kInPlace` may be given its first operand and result at one address.
template <class Plan>
constexpr bool kRunsInPlace = requires { Plan::kInPlace; };

// On CUDA, only stored exports call these. They run the kernels of the targets that replaced them,
// in a workspace that the back end allocates. A CUDA graph cannot hold that.
inline constexpr std::string_view kRetiredOnCuda[] = {
    "jaxops_nms_v1",
    "jaxops_nms_v2",
    "jaxops_roi_align_transpose_v1",
    "jaxops_roi_align_transpose_v2",
    "jaxops_sample_value_transpose_v1",
};

struct Target {
  const char* name;
  bool in_place;

  bool is_retired_on_cuda() const { return std::ranges::count(kRetiredOnCuda, name) > 0; }
};

#define JAXOPS_ROW(name, planner) {"jaxops_" #name, kRunsInPlace<PlanOf<planner>>},
inline constexpr Target kTargets[] = {JAXOPS_TARGETS(JAXOPS_ROW)};
#undef JAXOPS_ROW

}  // namespace jaxops
