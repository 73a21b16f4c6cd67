// A batch of images or volumes, each of which int32 can index.
#pragma once

#include "common/call.h"

namespace jaxops {

struct Volumes {
  int64_t batch;
  int32_t depth, height, width;  // an image has a depth of 1

  JAXOPS_INLINE int32_t rows() const { return depth * height; }
  JAXOPS_INLINE int32_t pixels() const { return rows() * width; }

  // The last `rank` axes of `dims`, from one to three. With no pixel, all three sides are 0.
  static Volumes of(Dims dims, int rank) {
    require(std::ssize(dims) >= rank, "an image has too few axes");
    const int64_t batch = element_count(dims.first(dims.size() - rank));
    const int64_t pixels = element_count(dims.last(rank));
    require(pixels < INT32_MAX, "an image must have under 2^31 - 1 pixels");
    if (pixels == 0) return {batch, 0, 0, 0};
    const auto side = [&](int from_end) {
      return from_end > rank ? 1 : int32_t(dims.end()[-from_end]);
    };
    return {batch, side(3), side(2), side(1)};
  }
};

}  // namespace jaxops
