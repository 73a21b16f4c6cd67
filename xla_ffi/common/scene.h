// A batch of images with a window for each instance, and the checks of operands against it.
#pragma once

#include "common/call.h"
#include "common/window.h"

namespace jaxops {

enum class Layout { kNHW, kHWN };

// `batch` images of `height` by `width` pixels, each with `instances` windows.
struct Scene {
  int64_t batch, instances;
  int32_t height, width;
  const Window* windows;

  JAXOPS_INLINE Window bounds() const { return {0, 0, width, height}; }
  JAXOPS_INLINE int64_t pixels() const { return int64_t(height) * width; }
};

// Checks windows of shape [..., n, 4] and gives their batch axes.
Dims batch_of_windows(const Buffer& windows);

// The side of an image, which window coordinates and a tile beyond them must be able to span.
int32_t checked_side(int64_t side);

Scene read_scene(const Buffer& windows, int64_t height, int64_t width);

// The scene of `masks`, which must hold one plane for each window.
Scene scene_of_masks(const Buffer& masks, const Buffer& windows, Layout layout);

// Checks protos [..., h, w, k] and coeffs [..., n, k] against windows, and gives their scene.
Scene scene_of_head(const Buffer& protos, const Buffer& coeffs, const Buffer& windows);

}  // namespace jaxops
