// Bilinear sampling, tabulated along one axis.
#pragma once

#include <algorithm>
#include <vector>

#include "common/bilinear.h"

namespace jaxops::cpu::JAXOPS_ISA {

// The taps of every output pixel along one axis.
template <class Real>
struct Taps {
  std::vector<int32_t> samples;        // the grid pixels that any tap reads, ascending
  std::vector<int32_t> first, second;  // indices into `samples`
  std::vector<Real> weights;

  void build(const Sampler<Real>& sampler) {
    samples.clear(), first.clear(), second.clear(), weights.clear();
    const auto index_of = [&](int32_t pixel) {
      if (samples.empty() || samples.back() < pixel) samples.push_back(pixel);
      return int32_t(samples.size() - (samples.back() == pixel ? 1 : 2));
    };
    for (int32_t output = 0; output < sampler.outputs; ++output) {
      const Tap<Real> tap = sampler.tap(output);
      first.push_back(index_of(tap.first));
      second.push_back(index_of(tap.second));
      weights.push_back(tap.weight);
    }
  }

  // The outputs that read any grid pixel in [begin, end).
  std::pair<int32_t, int32_t> outputs_reading(int32_t begin, int32_t end) const {
    const auto count_below = [&](const std::vector<int32_t>& taps, int32_t pixel) {
      const auto below = [&](int32_t index) { return samples[index] < pixel; };
      return int32_t(std::ranges::partition_point(taps, below) - taps.begin());
    };
    return {count_below(second, begin), count_below(first, end)};
  }
};

}  // namespace jaxops::cpu::JAXOPS_ISA
