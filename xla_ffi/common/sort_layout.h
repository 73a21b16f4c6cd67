// The part of a workspace that the radix sort in `cuda/support/radix_sort.cuh` needs.
#pragma once

#include "common/workspace.h"

namespace jaxops {

struct alignas(8) Keyed {
  uint32_t key;
  int32_t value;
};

// A pass sorts by one digit, and a block takes one tile of one segment.
constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits, kSortTile = 2048;

// Room to sort each of an image's `segments`, of `length` items. The items are not part of it.
template <class Size>
struct SortLayout {
  Size spare, counts;

  SortLayout(Parts<Size>& parts, Size segments, Size length)
      : spare(parts.add(segments * length, sizeof(Keyed))),
        // A segment of several tiles has a row of counts for each, and one of totals. That is at
        // most three rows for each whole tile.
        counts(parts.add(segments * (length / kSortTile), 3 * kDigits * sizeof(int32_t))) {}
};

}  // namespace jaxops
