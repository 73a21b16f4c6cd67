// The workspace of the transpose on CUDA. `cuda/kernels/roi_align/table.cuh` describes its parts.
#pragma once

#include <array>

#include "common/workspace.h"

namespace jaxops {

// A strip is so many columns or rows of a map, and a tile is where two strips cross.
constexpr int kStrip = 2, kTilePixels = kStrip * kStrip;

// The boxes of a tile may be dealt out among so many threads.
constexpr int kMostDealers = 4;

// What the table of one image must hold, apart from the number of boxes.
template <class Size>
struct TableShape {
  using Sides = std::array<Size, 2>;  // x first

  Sides strips = {Size(0), Size(0)}, bins;  // the strips are those of the largest level
  Size maps = Size(0), tile_sums = Size(0);
  int real_bytes;

  TableShape(std::span<const Sides> levels, Size stack, Sides bins, Size channels, int real_bytes)
      : bins(bins), real_bytes(real_bytes) {
    for (const Sides& sides : levels) {
      const Sides own = {strips_of(sides[0]), strips_of(sides[1])};
      strips = {greater(strips[0], own[0]), greater(strips[1], own[1])};
      maps = maps + stack;
      tile_sums = tile_sums + stack * own[0] * own[1] * channels * Size(kTilePixels);
    }
  }

  static Size strips_of(Size side) { return (side + Size(kStrip - 1)) / kStrip; }
  Size all_strips() const { return strips[0] + strips[1]; }

  // A bin reaches no strip that is so many past the first of the next bin. This is at least half a
  // pixel more than `RoiAxis::margin`.
  Size bin_stride() const { return Size(2) + all_strips() / (1 << 17); }
  Size slots(int axis) const { return strips[axis] + bin_stride() * bins[axis]; }
};

// A table of so many boxes. If they are not all of an image's boxes, sums are carried from one such
// chunk to the next.
template <class Size>
struct TableLayout {
  Parts<Size> parts;
  Size reaches, weights, hits, carried;

  TableLayout(const TableShape<Size>& shape, Size boxes, bool carries)
      : reaches(parts.add(boxes * shape.all_strips(), kLineBytes)),
        weights(parts.add(boxes * (shape.slots(0) + shape.slots(1)), kStrip * shape.real_bytes)),
        hits(parts.add((boxes / 32 + Size(kMostDealers)) * (shape.all_strips() + shape.maps), 4)),
        carried(parts.add(carries ? shape.tile_sums : Size(0), shape.real_bytes)) {}

  static Size least_lines(const TableShape<Size>& shape, Size boxes) {
    return lines_with_spare(shape, boxes, Size(0));
  }

  // Each chunk passes over all the sums, so it should have a table at least as large as they are.
  static Size wanted_lines(const TableShape<Size>& shape, Size boxes) {
    constexpr int64_t kSmallTableLines = (16 << 20) / kLineBytes;
    const Size sums = lines_of(shape.tile_sums, shape.real_bytes);
    return lines_with_spare(shape, boxes, sums + Size(kSmallTableLines));
  }

 private:
  static Size lines_with_spare(const TableShape<Size>& shape, Size boxes, Size spare) {
    return lesser(TableLayout(shape, boxes, false).parts.lines,
                  TableLayout(shape, Size(1), true).parts.lines + spare);
  }
};

}  // namespace jaxops
