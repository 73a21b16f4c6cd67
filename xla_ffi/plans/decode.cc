#include "plans/decode.h"

namespace jaxops {
namespace {

// The operands are protos, coeffs, windows, the image sizes if `sized`, and an optional source.
DecodePlan plan_any_decode(const Call& call, bool sized) {
  const auto& in = call.operands;
  const bool has_source = in.size() == size_t(4 + sized);
  require(has_source || in.size() == size_t(3 + sized), "wrong number of operands");
  const Buffer &protos = in[0], &coeffs = in[1], &windows = in[2];
  const Scene scene = scene_of_head(protos, coeffs, windows);
  const Dims batch = batch_of_windows(windows), size = call.per_axis("size", 2);
  const auto output = static_cast<MaskOutput>(call.choice("output", sized ? 4 : 3));
  const DecodePlan plan{.scene = scene,
                        .channels = protos.from_end(1),
                        .dtype = protos.dtype,
                        .protos = protos.data,
                        .coeffs = coeffs.data,
                        .source = has_source ? in.back().data : nullptr,
                        .crop_before = call.choice("crop_before", 2) == 1,
                        .sigmoid = call.choice("sigmoid", 2) == 1,
                        .threshold = call.real("threshold"),
                        .canvas = read_canvas(call.results, batch, scene.instances, size, output,
                                              sized ? &in[3] : nullptr)};
  require(!has_source || in.back().is(sum_dtype(plan.dtype), batch, {4}),
          "the source must have shape [..., 4], in at least float32");
  require(!plan.crop_before || plan.threshold >= 0,
          "the threshold must not be negative when the crop comes first");
  require(scene.pixels() > 0 || size[0] * size[1] == 0 || scene.batch * scene.instances == 0,
          "an empty grid cannot be resized");
  return plan;
}

}  // namespace

DecodePlan plan_decode(const Call& call) { return plan_any_decode(call, false); }
DecodePlan plan_decode_with_sizes(const Call& call) { return plan_any_decode(call, true); }

}  // namespace jaxops
