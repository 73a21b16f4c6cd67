#include "common/scene.h"

namespace jaxops {

Dims batch_of_windows(const Buffer& windows) {
  require(windows.dtype == DType::kS32 && windows.rank() >= 2 && windows.from_end(1) == 4,
          "windows must be int32 of shape [..., n, 4]");
  return windows.dims.first(windows.rank() - 2);
}

int32_t checked_side(int64_t side) {
  // Coordinates are int32, and kernels step up to a tile past the edge.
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

Scene scene_of_head(const Buffer& protos, const Buffer& coeffs, const Buffer& windows) {
  const Dims batch = batch_of_windows(windows);
  require(is_float(protos.dtype) && protos.rank() == windows.rank() + 1 &&
              same_dims(protos.dims.first(batch.size()), batch),
          "prototypes must be floats of shape [..., h, w, k]");
  require(coeffs.is(protos.dtype, batch, {windows.from_end(2), protos.from_end(1)}),
          "coefficients must have the prototypes' dtype and shape [..., n, k]");
  return read_scene(windows, protos.from_end(3), protos.from_end(2));
}

}  // namespace jaxops
