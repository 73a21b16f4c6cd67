// Masks in the compact forms that are compared.
#pragma once

#include "cpu/parallel.h"
#include "cpu/support/simd.h"
#include "plans/mask_iou.h"

namespace jaxops::cpu::JAXOPS_ISA {

struct CompactMask {
  MaskSummary summary;
  std::vector<uint32_t> words;  // of its box alone
  std::vector<Span> spans;

  MaskWords dense() const {
    const Window box = summary.box;
    return {words.data(), box.x1, box.y1 / kWordRows, box.x2 - box.x1};
  }
  MaskSpans encoded() const { return {spans.data(), summary.spans}; }
};

// The bits that are set in both of two lists of words.
JAXOPS_INLINE int32_t common_ones(const uint32_t* a, const uint32_t* b, int64_t count) {
  int32_t ones = count % 2 ? std::popcount(a[count - 1] & b[count - 1]) : 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i + 1 < count; i += 2) {
    ones += std::popcount(load<uint64_t>(a + i) & load<uint64_t>(b + i));
  }
  return ones;
}

std::vector<CompactMask> compact(const MaskList& list, int64_t batch, const Pool& pool);

}  // namespace jaxops::cpu::JAXOPS_ISA
