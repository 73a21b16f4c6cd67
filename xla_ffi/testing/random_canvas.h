// The results and image sizes of random calls that give binary masks.
#pragma once

#include "common/canvas.h"
#include "testing/random_values.h"

namespace jaxops::testing {

// Mostly inside the canvas, and sometimes beyond it or wild.
inline Array image_sizes(Random& random, const Shape& batch, int64_t height, int64_t width) {
  int axis = 0;
  return filled<int32_t>(kS32, join(batch, {2}), [&] {
    const int64_t side = axis++ % 2 ? width : height;
    if (one_in(random, 16)) return pick<int64_t>(random, {INT32_MIN, INT32_MAX, 0});
    return one_in(random, 2) ? side : between(random, 1, side + side / 4 + 1);
  });
}

inline void add_canvas(Random& random, Case& call, const Shape& batch, int64_t n, int64_t height,
                       int64_t width, MaskOutput output) {
  call.attributes["size"] = {height, width};
  call.attributes["output"] = {int64_t(output)};
  if (output == MaskOutput::kRunLengths) {
    call.results = {{kS32, join(batch, {n, length(random, 3 * width + 2)})},
                    {kS32, join(batch, {n})}};
    call.has_workspace = true;
  }
  call.results.push_back(output == MaskOutput::kBool ? Array{kBool, join(batch, {n, height, width})}
                         : output == MaskOutput::kLabels
                             ? Array{kS32, join(batch, {height, width})}
                             : Array{kU8, join(batch, {n, height, (width + 7) / 8})});
}

}  // namespace jaxops::testing
