// The index map behind every pad and slice.
//
// Along one axis, result index `o` stands at position `start + o * step` on a line where source
// element `i` sits at `i * dilation`. The mode says what a position with no element reads:
//
//   pad                   start = -before
//   strided slice         start and step are the slice's
//   its transpose         step = +-1 and dilation = |stride|
//   padded_slice          start comes from an operand
//   an image shared by many patches is an axis of one element with step = 0
#pragma once

#include "common/portable.h"

namespace jaxops {

enum class Mode { kConstant, kReflect, kSymmetric, kReplicate, kCircular };
constexpr int kModeCount = 5;

// The source index of a position that reads the fill value.
constexpr int kFill = -1;

template <class Index>
struct AxisMap {
  Index source_size;  // what is left of the axis after trimming
  Index result_size;
  Index source_stride;  // in elements
  Index start, step, dilation;
  Index trim;            // elements dropped from the front of the source before it is extended
  Index untrimmed_size;  // the axis as it is in the buffer
  const void* starts;    // if set, one start for each example
  bool wide_starts;      // int64 rather than int32

  // Starts are data. Every window has a start within this limit, and callers reduce it to that.
  JAXOPS_INLINE Index start_of(Index example) const {
    if (!starts) return start;
    const int64_t limit = greater(result_size, Index(2 * source_size));
    const int64_t given = wide_starts ? static_cast<const int64_t*>(starts)[example]
                                      : static_cast<const int32_t*>(starts)[example];
    return Index(clip(given, -limit, limit));
  }
};

// The length after which an axis of `size` elements, extended in `mode`, repeats.
template <class Index>
JAXOPS_INLINE Index period_of(Mode mode, Index size) {
  const Index period = mode == Mode::kReflect     ? 2 * size - 2
                       : mode == Mode::kSymmetric ? 2 * size
                                                  : size;
  return greater(period, Index(1));
}

// The other phase of a period at which the same element appears.
template <class Index>
JAXOPS_INLINE Index mirror_phase(Mode mode, Index phase, Index period) {
  if (mode == Mode::kReflect) return phase == 0 ? 0 : period - phase;
  return mode == Mode::kSymmetric ? period - 1 - phase : phase;
}

// The element that a repeating mode shows at `phase`, in [0, period).
template <class Index>
JAXOPS_INLINE Index index_at_phase(Mode mode, Index phase, Index size, Index period) {
  return phase < size ? phase : mirror_phase(mode, phase, period);
}

}  // namespace jaxops
