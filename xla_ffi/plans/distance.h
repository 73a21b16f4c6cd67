// The plan for the exact Euclidean distance transform, which takes one pass for each axis.
//
// The first pass finds the nearest zero in each line. A later one replaces the squared distances
// f of a line by the least f(j) + (spacing (x - j))^2 over j, the lower envelope of parabolas.
// Squares are kept in float32. They are exact up to 2^24, and a minimum keeps their relative error.
#pragma once

#include "common/volume.h"
#include "common/workspace.h"

namespace jaxops {

// Within these limits, every squared distance is a normal float32.
constexpr float kLeastSpacing = 1e-18f, kGreatestSpacing = 1e9f;

struct DistancePlan {
  Volumes shape;
  int rank;
  const uint8_t* mask;
  const float* spacings;  // `rank` for each image
  float* distances;
  Workspace workspace = {};  // which only CUDA needs

  // Axes count from the depth, whatever the rank.
  JAXOPS_INLINE int32_t side(int axis) const {
    return axis == 0 ? shape.depth : axis == 1 ? shape.height : shape.width;
  }
  JAXOPS_INLINE int32_t stride(int axis) const {
    return axis == 0 ? shape.height * shape.width : axis == 1 ? shape.width : 1;
  }
  JAXOPS_INLINE float spacing(int64_t image, int axis) const {
    return axis < 3 - rank ? 1 : spacings[(image + 1) * rank + axis - 3];
  }

  // An image for which this is false gives NaN.
  JAXOPS_INLINE bool has_valid_spacing(int64_t image) const {
    bool is_valid = true;
    for (int k = 0; k < rank; ++k) {
      const float size = spacings[image * rank + k];
      is_valid &= size >= kLeastSpacing && size <= kGreatestSpacing;
    }
    return is_valid;
  }
};

// The CUDA kernels' workspace. The first pass runs along the longest axis, and keeps a record for
// each 32 pixels of a line. The later ones need an array of squares, and each pixel's nearest j.
template <class Size>
struct DistanceLayout {
  static constexpr int kWordPixels = 32, kWordBytes = 16;

  Parts<Size> parts;
  Size words, squares, nearest;

  // Each line may end in a short word. There are no more lines than along any other axis.
  DistanceLayout(Size depth, Size height, Size width)
      : words(parts.add(depth * height * width / kWordPixels +
                            lesser(depth * height, lesser(depth * width, height * width)),
                        kWordBytes)),
        squares(parts.add(depth * height * width, 4)),
        nearest(parts.add(depth * height * width, 2)) {}
};

DistancePlan plan_distance(const Call& call);

}  // namespace jaxops
