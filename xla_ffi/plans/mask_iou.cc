#include "plans/mask_iou.h"

#include "common/scene.h"

namespace jaxops {
namespace {

// Takes the list's operands off the front of `operands`.
MaskList read_list(std::span<const Buffer>& operands, bool is_encoded, Dims batch, int64_t n) {
  const Buffer* own = operands.data();
  operands = operands.subspan(is_encoded ? 3 : 1);
  if (is_encoded) {
    require(own[0].rank() > 0 && own[0].is(DType::kS32, batch, {n, own[0].from_end(1)}) &&
                own[1].is(DType::kS32, batch, {n}) && own[2].is(DType::kS32, batch, {n, 2}),
            "run lengths must be int32 of shapes [..., n, max_runs], [..., n] and [..., n, 2]");
    return {.is_encoded = true,
            .masks = n,
            .counts = static_cast<const int32_t*>(own[0].data),
            .runs = static_cast<const int32_t*>(own[1].data),
            .sizes = static_cast<const int32_t*>(own[2].data),
            .max_runs = checked_side(own[0].from_end(1))};
  }
  const DType dtype = own->dtype;
  require((dtype == DType::kBool || dtype == DType::kU8 || dtype == DType::kS8) &&
              own->rank() >= 3 && own->is(dtype, batch, {n, own->from_end(2), own->from_end(1)}),
          "dense masks must be bool, or integers of one byte, of shape [..., n, H, W]");
  const int32_t height = checked_side(own->from_end(2)), width = checked_side(own->from_end(1));
  require(int64_t(height) * width < INT32_MAX, "areas must fit int32");
  return {.is_encoded = false,
          .masks = n,
          .pixels = static_cast<const uint8_t*>(own->data),
          .height = height,
          .width = width};
}

}  // namespace

MaskIouPlan plan_mask_iou(const Call& call) {
  const bool is_a_encoded = call.choice("is_a_encoded", 2), has_workspace = call.results.size() > 1;
  const bool is_b_encoded = call.choice("is_b_encoded", 2);
  call.require_arity(3 + 2 * is_a_encoded + 2 * is_b_encoded, 1 + has_workspace);
  const Buffer &ious = call.results[0], &crowd = call.operands.back();
  require(ious.dtype == DType::kF32 && ious.rank() >= 2,
          "the result must be float32 of shape [..., n, m]");
  const Dims batch = ious.dims.first(ious.rank() - 2);
  require(crowd.is(DType::kBool, batch, {ious.from_end(1)}),
          "crowd must be bool of shape [..., m]");
  std::span<const Buffer> operands = call.operands;
  MaskIouPlan plan{.batch = element_count(batch),
                   .a = read_list(operands, is_a_encoded, batch, ious.from_end(2)),
                   .b = read_list(operands, is_b_encoded, batch, ious.from_end(1)),
                   .crowd = static_cast<const uint8_t*>(crowd.data),
                   .ious = static_cast<float*>(ious.data)};
  if (has_workspace) {
    plan.workspace = Workspace::given(call.results[1], plan.batch, plan.layout().parts.lines);
  }
  return plan;
}

}  // namespace jaxops
