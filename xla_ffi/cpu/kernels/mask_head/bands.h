// How the mask head splits an image into tasks: bands of whole rows of tiles.
#pragma once

#include "cpu/kernels/mask_head/mask_tile.h"
#include "cpu/parallel.h"

namespace jaxops::cpu::JAXOPS_ISA {

// The split depends on the shapes alone, so sums do not depend on the number of threads.
struct Bands {
  int32_t rows, count;

  explicit Bands(const MaskPlan& plan) {
    const int64_t height = plan.scene.height;
    const int64_t wanted = plan.slots ? plan.slots : ceil_div(height, 2 * kTileRows);
    rows = height ? ceil_div(ceil_div(height, wanted), kTileRows) * kTileRows : kTileRows;
    count = ceil_div(height, rows);
  }

  int64_t tasks(const Scene& scene) const { return scene.width ? scene.batch * count : 0; }

  Window area(const Scene& scene, int64_t band) const {
    return {0, int32_t(band * rows), scene.width,
            int32_t(std::min<int64_t>((band + 1) * rows, scene.height))};
  }

  // The bands [first, second) that a window reaches.
  std::pair<int64_t, int64_t> reached_by(const Window& clamped) const {
    if (clamped.empty()) return {0, 0};
    return {clamped.y1 / rows, (clamped.y2 - 1) / rows + 1};
  }
};

// The part of the work that has a kernel of its own: kAssemble in the layout kNHW.
void assemble_planes(const MaskPlan& plan, const Pool& pool, int64_t cost);

}  // namespace jaxops::cpu::JAXOPS_ISA
