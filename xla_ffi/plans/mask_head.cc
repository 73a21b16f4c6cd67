#include "plans/mask_head.h"

namespace jaxops {
namespace {

MaskPlan plan_head(MaskOp op, const Buffer& protos, const Buffer& coeffs, const Buffer& windows) {
  MaskPlan plan{};
  plan.op = op;
  plan.scene = scene_of_head(protos, coeffs, windows);
  plan.channels = protos.from_end(1);
  plan.dtype = protos.dtype;
  plan.protos = protos.data;
  plan.coeffs = coeffs.data;
  return plan;
}

void attach_masks(const Call& call, const Buffer& masks, const Buffer& windows, MaskPlan& plan) {
  plan.layout = static_cast<Layout>(call.choice("layout", 2));
  const Scene scene = scene_of_masks(masks, windows, plan.layout);
  require(masks.dtype == plan.dtype && scene.height == plan.scene.height &&
              scene.width == plan.scene.width,
          "masks must have the dtype and size of the prototypes");
  plan.masks = masks.data;
}

void attach_partial_sums(const Buffer& buffer, Dims batch, MaskPlan& plan) {
  plan.slots = buffer.rank() > std::ssize(batch) ? buffer.dims[batch.size()] : 0;
  const DType dtype = sum_dtype(plan.dtype);
  const int64_t n = plan.scene.instances;
  require(plan.slots > 0 &&
              (gives_coeffs(plan.op) ? buffer.is(dtype, batch, {plan.slots, n, plan.channels})
                                     : buffer.is(dtype, batch, {plan.slots, n})),
          "the workspace must hold one or more copies of the sums, in at least float32");
  plan.partial_sums = buffer.data;
}

// All three loss calls start with protos, coeffs, windows, targets and target_index.
MaskPlan plan_loss_call(MaskOp op, const Call& call) {
  const auto& in = call.operands;
  MaskPlan plan = plan_head(op, in[0], in[1], in[2]);
  const Dims batch = batch_of_windows(in[2]);
  const Buffer &targets = in[3], &index = in[4];
  const Scene& scene = plan.scene;
  const bool is_id_map = targets.is(targets.dtype, batch, {scene.height, scene.width});
  const int64_t planes = targets.rank() == in[0].rank() ? targets.from_end(3) : 1;
  require(is_id_map || targets.is(targets.dtype, batch, {planes, scene.height, scene.width}),
          "targets must have shape [..., h, w] or [..., m, h, w]");
  require(is_id_map ? is_integer(targets.dtype)
                    : is_float(targets.dtype) || targets.dtype == DType::kBool ||
                          targets.dtype == DType::kU8,
          "an id map must hold integers, and planes bool, uint8 or floats");
  require(is_integer(index.dtype) && index.is(index.dtype, batch, {scene.instances}),
          "target_index must be integers of shape [..., n]");
  plan.truth = {is_id_map, targets.data, targets.dtype, planes, {index.data, index.dtype}};
  attach_partial_sums(call.results.back(), batch, plan);

  const Buffer& per_instance = gives_losses(op) ? call.results[0] : in[5];
  require(per_instance.is(sum_dtype(plan.dtype), batch, {scene.instances}),
          "losses and their weights must have shape [..., n], in at least float32");
  if (gives_losses(op)) {
    plan.losses = per_instance.data;
  } else {
    plan.weights = per_instance.data;
  }
  return plan;
}

void require_like_head(const Call& call, const Buffer& protos, const Buffer& coeffs) {
  require(protos.is(call.operands[0].dtype, call.operands[0].dims) &&
              coeffs.is(call.operands[1].dtype, call.operands[1].dims),
          "derivatives must be typed like the prototypes and coefficients");
}

}  // namespace

MaskPlan plan_assemble(const Call& call) {
  call.require_arity(3, 1);
  const auto& in = call.operands;
  MaskPlan plan = plan_head(MaskOp::kAssemble, in[0], in[1], in[2]);
  attach_masks(call, call.results[0], in[2], plan);
  plan.sigmoid = call.choice("sigmoid", 2);
  return plan;
}

MaskPlan plan_protos_transpose(const Call& call) {
  call.require_arity(3, 1);
  const auto& in = call.operands;
  MaskPlan plan = plan_head(MaskOp::kProtosTranspose, call.results[0], in[1], in[2]);
  attach_masks(call, in[0], in[2], plan);
  plan.protos = nullptr;
  plan.protos_out = call.results[0].data;
  return plan;
}

MaskPlan plan_coeffs_transpose(const Call& call) {
  call.require_arity(3, 2);
  const auto& in = call.operands;
  MaskPlan plan = plan_head(MaskOp::kCoeffsTranspose, in[1], call.results[0], in[2]);
  attach_masks(call, in[0], in[2], plan);
  attach_partial_sums(call.results[1], batch_of_windows(in[2]), plan);
  plan.coeffs = nullptr;
  plan.coeffs_out = call.results[0].data;
  return plan;
}

MaskPlan plan_loss(const Call& call) {
  call.require_arity(5, 2);
  return plan_loss_call(MaskOp::kLoss, call);
}

MaskPlan plan_loss_tangent(const Call& call) {
  call.require_arity(7, 2);
  MaskPlan plan = plan_loss_call(MaskOp::kLossTangent, call);
  require_like_head(call, call.operands[5], call.operands[6]);
  plan.protos_tangent = call.operands[5].data;
  plan.coeffs_tangent = call.operands[6].data;
  return plan;
}

MaskPlan plan_loss_gradient(const Call& call) {
  call.require_arity(6, 3);
  MaskPlan plan = plan_loss_call(MaskOp::kLossGradient, call);
  require_like_head(call, call.results[0], call.results[1]);
  plan.protos_out = call.results[0].data;
  plan.coeffs_out = call.results[1].data;
  return plan;
}

}  // namespace jaxops
