#include "plans/encode_rle.h"

namespace jaxops {

EncodeRlePlan plan_encode_rle(const Call& call) {
  call.require_arity(2, 2);
  const Buffer &masks = call.operands[0], &sizes = call.operands[1];
  require((masks.dtype == DType::kBool || is_integer(masks.dtype)) && masks.rank() >= 3,
          "masks must be bool or integers of shape [..., n, h, w]");
  return {masks.dtype, masks.data,
          read_canvas(call, masks.dims.first(masks.rank() - 3), masks.from_end(3),
                      masks.dims.last(2), MaskOutput::kRunLengths, &sizes)};
}

}  // namespace jaxops
