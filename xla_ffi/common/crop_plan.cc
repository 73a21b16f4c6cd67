#include "common/crop_plan.h"

namespace jaxops {

Dims batch_of_windows(const Buffer& windows) {
  require(windows.dtype == DType::kS32 && windows.rank() >= 2 && windows.from_end(1) == 4,
          "windows must be int32 of shape [..., n, 4]");
  return windows.dims.first(windows.rank() - 2);
}

int32_t checked_side(int64_t side) {
  require(side <= INT32_MAX - 256, "an image side must be at most 2^31 - 257");
  return static_cast<int32_t>(side);
}

Scene read_scene(const Buffer& windows, int64_t height, int64_t width) {
  return {element_count(batch_of_windows(windows)), windows.from_end(2), checked_side(height),
          checked_side(width), static_cast<const Window*>(windows.data)};
}

Scene scene_of_masks(const Buffer& masks, const Buffer& windows, Layout layout) {
  const Dims batch = batch_of_windows(windows);
  const bool planar = layout == Layout::kNHW;
  require(masks.rank() == windows.rank() + 1 && same_dims(masks.dims.first(batch.size()), batch) &&
              masks.from_end(planar ? 3 : 1) == windows.from_end(2),
          "there must be one mask for each window");
  return read_scene(windows, masks.from_end(planar ? 2 : 3), masks.from_end(planar ? 1 : 2));
}

CropPlan plan_crop(const Call& call) {
  call.require_arity(2, 1);
  const Buffer &masks = call.operands[0], &result = call.results[0];
  require(result.is(masks.dtype, masks.dims), "the result must be typed like the masks");
  const auto layout = static_cast<Layout>(call.choice("layout", 2));
  return {scene_of_masks(masks, call.operands[1], layout), layout, byte_width(masks.dtype),
          masks.data, result.data};
}

}  // namespace jaxops
