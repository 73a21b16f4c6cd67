// The tiles of all the maps, which the kernels of the transpose share out among their blocks.
#pragma once

#include "cuda/support/divider.cuh"
#include "plans/roi_align.h"

namespace jaxops::cuda {

struct MapTile {
  int level;
  int64_t map;        // of its level, counted through the batch
  int64_t first_box;  // of its image
  int64_t place_in_stack;
  Window pixels;
  int64_t part;  // of the channels

  // Empty unless the box may read this tile.
  template <class Real>
  __device__ __forceinline__ Window reach_of(const RoiPlan& plan, int64_t box) const {
    if (box >= first_box + plan.count || plan.place_in_stack(box) != place_in_stack ||
        plan.level_of<Real>(box) != level) {
      return {};
    }
    const Window reach = plan.reach<Real>(box, plan.levels[level]).within(pixels);
    const bool is_missed = reach.empty() || plan.skips<Real>(box, 0, reach.x1, reach.x2) ||
                           plan.skips<Real>(box, 1, reach.y1, reach.y2);
    return is_missed ? Window{} : reach;
  }
};

// Tiles are numbered by level, map, row, column and part of the channels.
struct MapTiles {
  int32_t columns, rows;  // of a tile
  int64_t first_tile[kMaxLevels + 1] = {};
  Divider<int64_t> parts, stack, across[kMaxLevels] = {}, down[kMaxLevels] = {};

  MapTiles(const RoiPlan& plan, int32_t columns, int32_t rows, int64_t channel_parts)
      : columns(columns), rows(rows), parts(channel_parts), stack(plan.stack) {
    for (int level = 0; level < plan.level_count; ++level) {
      const int64_t in_row = ceil_div(plan.levels[level].width, columns);
      const int64_t in_column = ceil_div(plan.levels[level].height, rows);
      across[level] = Divider<int64_t>(in_row), down[level] = Divider<int64_t>(in_column);
      first_tile[level + 1] =
          first_tile[level] + plan.batch * plan.stack * in_column * in_row * channel_parts;
    }
  }

  JAXOPS_INLINE int64_t count(const RoiPlan& plan) const { return first_tile[plan.level_count]; }

  // Calls `visit` with the MapTile of each of this block's tiles. The last come first:
  // a pyramid's coarse levels are last, and each of their tiles meets the most boxes.
  template <class Visit>
  __device__ __forceinline__ void for_each(const RoiPlan& plan, Visit visit) const {
    int level = plan.level_count;
    for (int64_t tile = count(plan) - 1 - blockIdx.x; tile >= 0; tile -= gridDim.x) {
      while (tile < first_tile[level]) --level;
      const RoiLevel& map = plan.levels[level];
      int64_t own = tile - first_tile[level];
      const int64_t part = parts.split(own);
      const auto left = int32_t(across[level].split(own)) * columns;
      const auto top = int32_t(down[level].split(own)) * rows;
      int64_t image = own;
      const int64_t place = stack.split(image);
      const Window pixels{left, top, lesser(left + columns, map.width),
                          lesser(top + rows, map.height)};
      visit(MapTile{level, own, image * plan.count, place, pixels, part});
    }
  }
};

// One axis of a box, and the bins along it that may read a tile.
struct Reaching {
  RoiAxis axis;
  BinRange bins;

  template <class Real>
  __device__ __forceinline__ static Reaching of(const RoiPlan& plan, int64_t box,
                                                const RoiLevel& map, int axis, Window tile) {
    const RoiAxis along = plan.axis_of<Real>(box, map, axis);
    return {along, along.bins_reaching(axis ? tile.y1 : tile.x1, axis ? tile.y2 : tile.x2)};
  }
};

// The transpose for maps with enough channels to give each lane of a warp a pack.
void spread_deep_maps(const RoiPlan& plan, cudaStream_t stream);

}  // namespace jaxops::cuda
