// Most pixels lie near a zero. For those, trying each parabola nearby on whole vectors is several
// times quicker than building the envelope.
#pragma once

#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {

class WindowSearch {
 public:
  // A search covers so many neighbouring floats, and looks at most so many steps to each side.
  static constexpr int kVectors = 4, kWidth = kVectors * kLanes<float>, kReach = 96;

  void set_weight(double weight) {
    for (int k = 0; k < std::ssize(rises_); ++k) rises_[k] = float(weight * k * k);
  }

  // Writes the least `from[i + k * step] + weight * k^2` for each i under `kWidth`. Returns false
  // if some k beyond the reach could matter, for an i under `count`.
  JAXOPS_INLINE bool run(float* to, const float* from, int64_t step, int count) const {
    Vec<float> least[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      least[v] =
          keep(lanes_between<float>(0, count - v * lanes), load<Vec<float>>(from + v * lanes));
    }
    for (int k = 1;;) {
      const Vec<float> greatest = larger(larger(least[0], least[1]), larger(least[2], least[3]));
      if (!bits_of_greater<float>(greatest, splat(rises_[k]))) break;
      if (k > kReach) return false;
#pragma GCC unroll 4
      for (int round = 0; round < 4; ++round, ++k) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const Vec<float> before = load<Vec<float>>(from + v * lanes - k * step);
          const Vec<float> after = load<Vec<float>>(from + v * lanes + k * step);
          least[v] = smaller(least[v], smaller(before, after) + rises_[k]);
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(to + v * lanes, least[v]);
    return true;
  }

 private:
  static constexpr int lanes = kLanes<float>;

  // Floats that are not negative are in the order of their bits, and integers compare sooner.
  using Bits = Vec<int32_t>;
  static JAXOPS_INLINE Vec<float> smaller(Vec<float> a, Vec<float> b) {
    return Vec<float>(Bits(a) < Bits(b) ? Bits(a) : Bits(b));
  }
  static JAXOPS_INLINE Vec<float> larger(Vec<float> a, Vec<float> b) {
    return Vec<float>(Bits(a) > Bits(b) ? Bits(a) : Bits(b));
  }

  float rises_[kReach + 2];
};

}  // namespace jaxops::cpu::JAXOPS_ISA
