#include "plans/encode_rle.h"

namespace jaxops {
namespace {

EncodeRlePlan read_plan(const Call& call, size_t result_count) {
  call.require_arity(2, result_count);
  const Buffer &masks = call.operands[0], &sizes = call.operands[1];
  require((masks.dtype == DType::kBool || is_integer(masks.dtype)) && masks.rank() >= 3,
          "masks must be bool or integers of shape [..., n, h, w]");
  return {masks.dtype, masks.data,
          read_canvas(std::span(call.results).first(2), masks.dims.first(masks.rank() - 3),
                      masks.from_end(3), masks.dims.last(2), MaskOutput::kRunLengths, &sizes)};
}

}  // namespace

EncodeRlePlan plan_encode_rle(const Call& call) { return read_plan(call, 2); }

EncodeRlePlan plan_encode_rle_in_parts(const Call& call) {
  EncodeRlePlan plan = read_plan(call, 3);
  const Buffer &runs = call.results[1], &tallies = call.results[2];
  const int64_t parts = tallies.rank() >= 2 ? tallies.from_end(2) : 0;
  require(parts > 0 && parts <= EncodeRlePlan::kMaxParts &&
              tallies.is(DType::kS32, runs.dims, {parts, 2}),
          "the workspace must be int32 of shape [..., n, parts, 2], with 1 to 256 parts");
  plan.parts = int32_t(parts), plan.tallies = static_cast<int32_t*>(tallies.data);
  return plan;
}

}  // namespace jaxops
