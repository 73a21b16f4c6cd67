// The plan for connected components, by union-find.
//
// The root of a set is always its least member, so it is the component's first pixel in row-major
// order, whatever the order of the unions. Counting the roots before it gives the component's
// number.
#pragma once

#include "common/volume.h"
#include "common/workspace.h"

namespace jaxops {

// An earlier row that holds neighbours of a row's pixels: those within `slack` columns of each.
struct NeighbourRow {
  int dz, dy, slack;
};

struct ComponentsPlan {
  Volumes shape;
  int element_bytes;  // pixels are compared by their bits
  int most_steps;     // neighbours differ along at most so many axes
  bool gives_areas;   // to each pixel, that of its component, and not its number
  const void* image;
  int32_t *labels, *counts;
  Workspace workspace = {};  // which only CUDA needs

  // Calls `visit` with each NeighbourRow of the row at (z, y) that lies in the volume.
  template <class Visit>
  JAXOPS_INLINE void each_neighbour_row(int32_t z, int32_t y, Visit visit) const {
    // The row above, and then the three in the slice before.
    for (int k = y > 0 ? 0 : 1; k < (z > 0 ? 4 : 1); ++k) {
      const int dz = k == 0 ? 0 : -1, dy = k == 0 ? -1 : k - 2, steps = 1 + (dz != 0 && dy != 0);
      if (steps <= most_steps && y + dy >= 0 && y + dy < shape.height) {
        visit(NeighbourRow{dz, dy, steps < most_steps});
      }
    }
  }
};

// The CUDA kernels' workspace: each pixel's parent, and the tables that count the roots.
template <class Size>
struct ComponentsLayout {
  static constexpr int kWordPixels = 32, kChunkPixels = 1024;

  Parts<Size> parts;
  Size chunks;
  Size parents, words, chunk_roots;

  explicit ComponentsLayout(Size pixels)
      : chunks((pixels + Size(kChunkPixels - 1)) / kChunkPixels),
        parents(parts.add(pixels, 4)),
        words(parts.add((pixels + Size(kWordPixels - 1)) / kWordPixels, 8)),
        chunk_roots(parts.add(chunks, 4)) {}
};

ComponentsPlan plan_components(const Call& call);

}  // namespace jaxops
