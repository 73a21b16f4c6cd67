// What each box of a chunk gives to each strip of its map. Strips are numbered along x and then
// along y, and all the levels share those numbers.
#pragma once

#include <cuda_runtime.h>

#include "plans/roi_align.h"

namespace jaxops::cuda {

// The bins of one box, along one axis, that read a strip.
struct alignas(kLineBytes) StripReach {
  int32_t first_bin, bins;
  uint32_t slot;  // of the first bin's weights. Each later bin's are `bin_stride` further on
};

template <class Real>
struct BoxTable {
  int64_t first_box, boxes;  // the chunk, of each image's boxes

  StripReach* reaches;  // [images, boxes, strips]
  Real* weights;        // [images, boxes, slots, kStrip]

  // [images, words, strips + maps]. A bit is set if its box reads that strip, or that map.
  unsigned* hits;

  int32_t column_strips, strips;
  uint32_t column_slots, slots, bin_stride;
  int64_t words, hit_rows;
  int dealer_bits;

  // The box of the chunk that a bit stands for, which may be past the last. Dealer `d` takes every
  // word `d` modulo the dealers, and so one box from each few in a row. A hash says which, or the
  // boxes of one map might all fall to one dealer.
  template <class Index>
  __device__ __forceinline__ Index box_of(Index word, int bit) const {
    const Index few = (word >> dealer_bits) * 32 + bit;
    const uint32_t turn = uint32_t(few) * 0x9e3779b9u >> 30;
    return (few << dealer_bits) + Index((uint32_t(word) + turn) & ((1 << dealer_bits) - 1));
  }
};

// Tabulates the chunk that starts at `first_box`.
template <class Real>
BoxTable<Real> tabulate_boxes(const RoiTransposePlan& plan, const Workspace& workspace,
                              int64_t first_box, cudaStream_t stream);

}  // namespace jaxops::cuda
