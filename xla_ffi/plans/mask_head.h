// Plans for the operations on logits z[i, y, x] = protos[y, x, :] . coeffs[i, :] inside windows.
#pragma once

#include "common/scene.h"

namespace jaxops {

// With t the target, r = sigmoid(z) - t, and every sum kept inside the windows:
enum class MaskOp {
  kAssemble,         // masks = activation(z)
  kProtosTranspose,  // protos_out = sum_i masks[i] coeffs[i]
  kCoeffsTranspose,  // coeffs_out = sum_yx masks[y, x] protos[y, x]
  kLoss,             // losses = sum_yx softplus(z) - t z
  kLossTangent,      // losses = sum_yx r (protos_tangent . coeffs + protos . coeffs_tangent)
  kLossGradient,     // both transposes, of masks[i] = weights[i] r[i]
};

JAXOPS_INLINE constexpr bool gives_losses(MaskOp op) {
  return op == MaskOp::kLoss || op == MaskOp::kLossTangent;
}
JAXOPS_INLINE constexpr bool gives_protos(MaskOp op) {
  return op == MaskOp::kProtosTranspose || op == MaskOp::kLossGradient;
}
JAXOPS_INLINE constexpr bool gives_coeffs(MaskOp op) {
  return op == MaskOp::kCoeffsTranspose || op == MaskOp::kLossGradient;
}
JAXOPS_INLINE constexpr bool is_transpose(MaskOp op) {
  return op == MaskOp::kProtosTranspose || op == MaskOp::kCoeffsTranspose;
}

// Calls `visit` with `op` as a compile-time constant.
template <class Visit>
void visit_op(MaskOp op, Visit&& visit) {
  using enum MaskOp;
  switch (op) {
    case kAssemble: return visit(std::integral_constant<MaskOp, kAssemble>{});
    case kProtosTranspose: return visit(std::integral_constant<MaskOp, kProtosTranspose>{});
    case kCoeffsTranspose: return visit(std::integral_constant<MaskOp, kCoeffsTranspose>{});
    case kLoss: return visit(std::integral_constant<MaskOp, kLoss>{});
    case kLossTangent: return visit(std::integral_constant<MaskOp, kLossTangent>{});
    case kLossGradient: return visit(std::integral_constant<MaskOp, kLossGradient>{});
  }
}

// What the loss is measured against: the `targets` of mask_bce.
struct Truth {
  bool is_id_map;
  const void* data;
  DType dtype;
  int64_t planes;  // in each image
  Integers index;  // for each instance, its id or its plane
};

struct MaskPlan {
  MaskOp op;
  Scene scene;
  int64_t channels;
  DType dtype;
  const void *protos, *coeffs;

  // The stack of masks that kAssemble writes and the transposes read.
  void* masks;
  Layout layout;
  bool sigmoid;

  Truth truth;
  const void *protos_tangent, *coeffs_tangent, *weights;
  void *losses, *protos_out, *coeffs_out;

  // A sum over pixels is split into `slots` parts, each with one owner, which are then added in
  // order. That makes it repeat bit for bit. The shape is [batch, slots, instances(, channels)].
  void* partial_sums;
  int64_t slots;

  JAXOPS_INLINE int64_t mask_offset(int64_t image, int64_t instance, int64_t pixel) const {
    return layout == Layout::kNHW ? (image * scene.instances + instance) * scene.pixels() + pixel
                                  : (image * scene.pixels() + pixel) * scene.instances + instance;
  }
};

MaskPlan plan_assemble(const Call& call);
MaskPlan plan_protos_transpose(const Call& call);
MaskPlan plan_coeffs_transpose(const Call& call);
MaskPlan plan_loss(const Call& call);
MaskPlan plan_loss_tangent(const Call& call);
MaskPlan plan_loss_gradient(const Call& call);

}  // namespace jaxops
