#include "plans/decode.h"

namespace jaxops {

DecodePlan plan_decode(const Call& call) {
  const bool has_source = call.operands.size() == 4;
  call.require_arity(has_source ? 4 : 3, 1);
  const auto& in = call.operands;
  const Buffer& result = call.results[0];
  const Dims size = call.per_axis("size", 2);
  require(size[0] >= 0 && size[1] >= 0, "the size must not be negative");
  const Scene scene = scene_of_head(in[0], in[1], in[2]);
  const DecodePlan plan{.scene = scene,
                        .channels = in[0].from_end(1),
                        .dtype = in[0].dtype,
                        .protos = in[0].data,
                        .coeffs = in[1].data,
                        .source = has_source ? in[3].data : nullptr,
                        .height = checked_side(size[0]),
                        .width = checked_side(size[1]),
                        .crop_before = call.choice("crop_before", 2) == 1,
                        .sigmoid = call.choice("sigmoid", 2) == 1,
                        .threshold = call.real("threshold"),
                        .output = static_cast<DecodeOutput>(call.choice("output", 3)),
                        .result = result.data,
                        .result_bytes = result.bytes()};

  const Dims batch = batch_of_windows(in[2]);
  require(!has_source || in[3].is(sum_dtype(plan.dtype), batch, {4}),
          "the source must have shape [..., 4], in at least float32");
  require(!plan.crop_before || plan.threshold >= 0,
          "the threshold must not be negative when the crop comes first");
  require(scene.pixels() > 0 || plan.result_bytes == 0, "an empty grid cannot be resized");
  require(scene.instances < INT32_MAX, "labels must fit int32");
  const DType row_dtype = plan.output == DecodeOutput::kBool ? DType::kBool : DType::kU8;
  require(plan.output == DecodeOutput::kLabels
              ? result.is(DType::kS32, batch, {plan.height, plan.width})
              : result.is(row_dtype, batch, {scene.instances, plan.height, plan.row_bytes()}),
          "the result must have the dtype and shape that the size and the output imply");
  return plan;
}

}  // namespace jaxops
