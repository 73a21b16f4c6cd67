// The pixels with x1 <= x < x2 and y1 <= y < y2.
#pragma once

#include "common/portable.h"

namespace jaxops {

struct Window {
  int32_t x1, y1, x2, y2;

  JAXOPS_INLINE bool empty() const { return x2 <= x1 || y2 <= y1; }
  JAXOPS_INLINE int64_t area() const { return empty() ? 0 : int64_t(x2 - x1) * (y2 - y1); }

  template <class Index>
  JAXOPS_INLINE bool contains(Index x, Index y) const {
    return x1 <= x && x < x2 && y1 <= y && y < y2;
  }

  // Windows are data. This comes before any arithmetic on one, and may leave it empty.
  JAXOPS_INLINE Window within(const Window& bounds) const {
    return {clip(x1, bounds.x1, bounds.x2), clip(y1, bounds.y1, bounds.y2),
            clip(x2, bounds.x1, bounds.x2), clip(y2, bounds.y1, bounds.y2)};
  }
};

}  // namespace jaxops
