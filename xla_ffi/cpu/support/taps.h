// Bilinear sampling, tabulated along one axis.
#pragma once

#include <algorithm>
#include <vector>

#include "common/bilinear.h"
#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Interpolates `count` outputs from `values`. A whole vector may be read past any tap, and read or
// written past the last output.
template <class Real>
JAXOPS_INLINE void interpolate(const Real* __restrict values, const int32_t* first,
                               const int32_t* second, const Real* weights, int32_t count,
                               Real* __restrict resized) {
  int32_t x = 0;
#ifndef __clang__
  using V = Vec<Real>;
  constexpr int kWide = kLanes<Real>;
  // When enlarging, a vector of outputs reads from one vector of samples.
  for (; x < count && second[lesser(x + kWide, count) - 1] - first[x] < kWide; x += kWide) {
    const V near = load<V>(values + first[x]);
    const auto pick = [&](const int32_t* taps) {
      const auto lanes = load<Vec<int32_t, kWide>>(taps) - first[x];
      return __builtin_shuffle(near, __builtin_convertvector(lanes, Mask<Real>));
    };
    const V left = pick(first + x), right = pick(second + x);
    store(resized + x, left + load<V>(weights + x) * (right - left));
  }
#endif
  for (; x < count; ++x) {
    resized[x] = values[first[x]] + weights[x] * (values[second[x]] - values[first[x]]);
  }
}

// The taps of every output pixel along one axis.
template <class Real>
struct Taps {
  std::vector<int32_t> samples;        // the grid pixels that any tap reads, ascending
  std::vector<int32_t> first, second;  // indices into `samples`
  std::vector<Real> weights;
  int32_t outputs = 0;

  void build(const Sampler<Real>& sampler, int32_t count) {
    outputs = count;
    const size_t size = size_t(count) + kLanes<Real>;
    samples.clear(), first.resize(size), second.resize(size), weights.resize(size);
    const auto index_of = [&](int32_t pixel) {
      if (samples.empty() || samples.back() < pixel) samples.push_back(pixel);
      return int32_t(samples.size() - (samples.back() == pixel ? 1 : 2));
    };
    for (int32_t output = 0; output < count; ++output) {
      const Tap<Real> tap = sampler.tap(output);
      first[output] = index_of(tap.first);
      second[output] = index_of(tap.second);
      weights[output] = tap.weight;
    }
  }

  // The outputs that read any grid pixel in [begin, end).
  std::pair<int32_t, int32_t> outputs_reading(int32_t begin, int32_t end) const {
    const auto count_below = [&](const std::vector<int32_t>& taps, int32_t pixel) {
      const auto below = [&](int32_t index) { return samples[index] < pixel; };
      return int32_t(std::partition_point(taps.data(), taps.data() + outputs, below) - taps.data());
    };
    return {count_below(second, begin), count_below(first, end)};
  }
};

}  // namespace jaxops::cpu::JAXOPS_ISA
