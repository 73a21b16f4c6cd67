// The binary masks that an operation gives, in any of their forms.
#pragma once

#include "common/scene.h"

namespace jaxops {

enum class MaskOutput { kBool, kPacked, kLabels, kRunLengths };

struct ImageSize {
  int32_t height, width;
};

// Each image fills the top-left corner of `height` by `width` pixels, and may be cut off by them.
struct Canvas {
  int64_t batch, instances;
  int32_t height, width;
  const ImageSize* image_sizes;  // data, or null if each image is as large as the canvas
  MaskOutput output;

  // For run lengths, these are packed masks that CUDA goes through, or null.
  void* pixels;
  int64_t pixel_bytes;

  int32_t *counts, *runs;
  int64_t max_runs;

  JAXOPS_INLINE ImageSize image_size(int64_t image) const {
    return image_sizes ? image_sizes[image] : ImageSize{height, width};
  }

  JAXOPS_INLINE Window visible(int64_t image) const {
    const ImageSize size = image_size(image);
    return Window{0, 0, size.width, size.height}.within({0, 0, width, height});
  }

  JAXOPS_INLINE int64_t row_bytes() const {
    if (output == MaskOutput::kBool) return width;
    return output == MaskOutput::kLabels ? int64_t(width) * 4 : ceil_div(width, 8);
  }
};

// The canvas of a call's results. `image_sizes` may be null.
Canvas read_canvas(std::span<const Buffer> results, Dims batch, int64_t instances, Dims size,
                   MaskOutput output, const Buffer* image_sizes);

}  // namespace jaxops
