// Finds the runs of equal, nonzero pixels in a row, 64 pixels at a time.
#pragma once

#include <bit>
#include <span>

#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Calls `begins(x)` for the first pixel of each run, and `ends(x)` for the one after its last. Each
// is called in order, but within 64 pixels all beginnings come first, which spares a branch.
// `array` holds the row, and its other elements may be read.
template <class T, class Begins, class Ends>
JAXOPS_INLINE void find_runs(const T* row, int32_t width, std::span<const T> array, Begins begins,
                             Ends ends) {
  uint64_t was_set = 0;  // the pixel before this word
  for (int64_t x = 0; x < width; x += 64) {
    const T* pixels = row + x;
    T copied[1 + 64];
    if (pixels == array.data() || array.data() + array.size() - pixels < 64) [[unlikely]] {
      std::fill_n(copied, std::size(copied), 0);
      copied[0] = x > 0 ? pixels[-1] : 0;
      std::copy_n(pixels, lesser<int64_t>(64, width - x), copied + 1);
      pixels = copied + 1;
    }
    prefetch_bytes(row + x, kPrefetchLead, 64 * sizeof(T));
    const uint64_t inside = width - x < 64 ? (uint64_t{1} << (width - x)) - 1 : ~uint64_t{0};
    const uint64_t changes = (differing_bits(pixels, pixels - 1) | (x == 0)) & inside;
    if (!changes) continue;
    const uint64_t is_set = nonzero_bits(pixels) & inside;
    for (uint64_t bits = changes & is_set; bits; bits &= bits - 1) {
      begins(int32_t(x + std::countr_zero(bits)));
    }
    for (uint64_t bits = changes & (is_set << 1 | was_set); bits; bits &= bits - 1) {
      ends(int32_t(x + std::countr_zero(bits)));
    }
    was_set = is_set >> 63;
  }
  if (width > 0 && row[width - 1]) ends(width);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
