#include "plans/paste.h"

namespace jaxops {

PastePlan plan_paste(const Call& call) {
  require(call.operands.size() == 3, "wrong number of operands");
  const Buffer &masks = call.operands[0], &boxes = call.operands[1], &sizes = call.operands[2];
  require(is_float(masks.dtype) && masks.rank() >= 3,
          "masks must be floats of shape [..., n, h, w]");
  const Dims batch = masks.dims.first(masks.rank() - 3);
  const int64_t n = masks.from_end(3);
  require(boxes.is(sum_dtype(masks.dtype), batch, {n, 4}),
          "boxes must have shape [..., n, 4], in at least float32");
  const auto output = static_cast<MaskOutput>(call.choice("output", 4));
  const PastePlan plan{
      .dtype = masks.dtype,
      .masks = masks.data,
      .mask_height = checked_side(masks.from_end(2)),
      .mask_width = checked_side(masks.from_end(1)),
      .boxes = boxes.data,
      .threshold = call.real("threshold"),
      .canvas = read_canvas(call.results, batch, n, call.per_axis("size", 2), output, &sizes)};
  require(plan.threshold > 0, "the threshold must be positive");
  return plan;
}

}  // namespace jaxops
