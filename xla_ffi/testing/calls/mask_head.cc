#include "plans/mask_head.h"

#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

template <MaskOp op>
Case assemble_case(Random& random) {
  const Head head(random);
  const int64_t layout = random() % 2, sigmoid = random() % 2;
  const Array boxes = windows(random, head.batch, head.n, head.height, head.width);
  const Array masks = quarters(random, head.dtype,
                               layout ? join(head.batch, {head.height, head.width, head.n})
                                      : join(head.batch, {head.n, head.height, head.width}));
  Case call = op == MaskOp::kAssemble ? Case{{head.protos, head.coeffs, boxes}, {masks}}
              : gives_protos(op)      ? Case{{masks, head.coeffs, boxes}, {head.protos}}
                                      : Case{{masks, head.protos, boxes}, {head.coeffs}};
  if (gives_coeffs(op)) head.add_workspace(random, call, true);
  call.attributes = {{"layout", {layout}}, {"sigmoid", {sigmoid}}};
  call.tolerance = head.tolerance();
  return call;
}

template <MaskOp op>
Case loss_case(Random& random) {
  const Head head(random);
  const auto small = [&] { return between(random, -1, 3); };
  const Shape map = join(head.batch, {head.height, head.width});
  const Shape planes = join(head.batch, {length(random, 3), head.height, head.width});
  const Array targets = pick<Array>(
      random, {filled<int32_t>(kS32, map, small), filled<int64_t>(kS64, map, small),
               filled<uint8_t>(kU8, map, small), quarters(random, any_float(random), planes),
               filled<uint8_t>(kBool, planes, [&] { return random() % 2; })});
  const Array weights = quarters(random, sum_dtype(head.dtype), join(head.batch, {head.n}));
  Case call{{head.protos, head.coeffs, windows(random, head.batch, head.n, head.height, head.width),
             targets, filled<int32_t>(kS32, weights.dims, small)},
            {weights},
            {}};
  if (op == MaskOp::kLossTangent) {
    call.operands.push_back(quarters(random, head.dtype, head.protos.dims));
    call.operands.push_back(quarters(random, head.dtype, head.coeffs.dims));
  } else if (op == MaskOp::kLossGradient) {
    call.operands.push_back(weights);
    call.results = {head.protos, head.coeffs};
  }
  head.add_workspace(random, call, op == MaskOp::kLossGradient);
  call.tolerance = head.tolerance();
  return call;
}

}  // namespace

const Generator assemble_v1_calls{1, assemble_case<MaskOp::kAssemble>};
const Generator assemble_protos_transpose_v1_calls{1, assemble_case<MaskOp::kProtosTranspose>};
const Generator assemble_coeffs_transpose_v1_calls{1, assemble_case<MaskOp::kCoeffsTranspose>};
const Generator mask_bce_v1_calls{1, loss_case<MaskOp::kLoss>};
const Generator mask_bce_tangent_v1_calls{1, loss_case<MaskOp::kLossTangent>};
const Generator mask_bce_gradient_v1_calls{1, loss_case<MaskOp::kLossGradient>};

}  // namespace jaxops::testing
