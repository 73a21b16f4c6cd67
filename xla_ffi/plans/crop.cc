#include "plans/crop.h"

namespace jaxops {

CropPlan plan_crop(const Call& call) {
  call.require_arity(2, 1);
  const Buffer &masks = call.operands[0], &result = call.results[0];
  require(result.is(masks.dtype, masks.dims), "the result must be typed like the masks");
  const auto layout = static_cast<Layout>(call.choice("layout", 2));
  return {scene_of_masks(masks, call.operands[1], layout), layout, element_bytes(masks.dtype),
          masks.data, result.data};
}

}  // namespace jaxops
