// The pass down an image: one row as a weighted sum of others. It also converts between dtypes.
#pragma once

#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

// The rows to sum.
template <class In, class Real>
struct Blended {
  const In* const* rows;
  const Real* weights;
  int count;

  // The next sum will read these rows `bytes_on` further on, and from `first_new` on for the first
  // time. The processor's own prefetcher cannot follow so many short streams.
  int first_new = count;
  int64_t bytes_on = 0;
};

template <class In, class Out>
class RowBlend {
  using Real = Sum<Out>;
  using Taps = Blended<In, Real>;
  static constexpr int lanes = kLanes<Real>, kVectors = 8;

 public:
  static void run(Out* to, int64_t count, Taps taps) {
    if (count < lanes) return few_elements(to, count, taps);
    switch (taps.count) {
      case 1: return elements<1>(to, count, taps);
      case 2: return elements<2>(to, count, taps);
      default: return elements<0>(to, count, taps);
    }
  }

 private:
  // `fixed` is the number of taps if they stay in registers, and otherwise 0.
  template <int fixed>
  static void elements(Out* to, int64_t count, Taps taps) {
    const In* rows[greater(fixed, 1)];
    Real weights[greater(fixed, 1)];
    if constexpr (fixed > 0) {
      for (int k = 0; k < fixed; ++k) rows[k] = taps.rows[k], weights[k] = taps.weights[k];
      taps.rows = rows, taps.weights = weights, taps.count = fixed;
    }
    int64_t at = 0;
    for (; at + kVectors * lanes <= count; at += kVectors * lanes) vectors<kVectors>(to, at, taps);
    // The last vector overlaps the one before it.
    for (; at < count; at += lanes) vectors<1>(to, lesser(at, count - lanes), taps);
  }

  template <int count>
  static JAXOPS_INLINE void vectors(Out* to, int64_t at, const Taps& taps) {
    Vec<Real> sums[count] = {};
    for (int k = 0; k < taps.count; ++k) {
      const In* from = taps.rows[k] + at;
      if (k >= taps.first_new) prefetch_bytes(from, taps.bytes_on, count * lanes * sizeof(In));
#pragma GCC unroll 8
      for (int v = 0; v < count; ++v) sums[v] += taps.weights[k] * load_as<Real>(from + v * lanes);
    }
    prefetch_bytes(to + at, kPrefetchLead, count * lanes * sizeof(Out));
#pragma GCC unroll 8
    for (int v = 0; v < count; ++v) store_as(to + at + v * lanes, sums[v]);
  }

  // Also by vectors, so that a sum rounds in the same way wherever it lies.
  static void few_elements(Out* to, int count, const Taps& taps) {
    Vec<Real> sum{};
    for (int k = 0; k < taps.count; ++k) {
      sum += taps.weights[k] * load_first<Real>(taps.rows[k], count, taps.rows[k]);
    }
    for (int i = 0; i < count; ++i) to[i] = Out(sum[i]);
  }
};

}  // namespace jaxops::cpu::JAXOPS_ISA
