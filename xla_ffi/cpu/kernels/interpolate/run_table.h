// The runs and the weights of some consecutive lines of one axis.
#pragma once

#include <span>
#include <vector>

#include "plans/interpolate.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class Real>
class RunTable {
 public:
  struct Run {
    int32_t begin, count;  // taps, which count from the start of the input
    const Real* weights;

    int32_t end() const { return begin + count; }
  };

  // `lines` counts from the start of the output. It must lie within `sums.lines`, and not be empty.
  void tabulate(const LineSums& sums, PixelRun lines) {
    const int64_t first = lines.begin - sums.lines.begin;
    runs_.resize(lines.size());
    int64_t total = 0;
    for (int64_t l = 0; l < lines.size(); ++l) {
      const PixelRun taps = sums.taps_of(first + l);
      runs_[l] = {int32_t(taps.begin), int32_t(taps.size()), nullptr};
      total += taps.size();
    }

    // Each pixel of the resized image has a scale, which is worked out once.
    const PixelRun scaled = sums.is_transpose ? PixelRun{runs_.front().begin, runs_.back().end()}
                                              : PixelRun{first, first + lines.size()};
    scales_.resize(scaled.size());
    for (int64_t i = 0; i < scaled.size(); ++i) scales_[i] = sums.axis.scale(scaled.begin + i);

    weights_.resize(total);
    Real* next = weights_.data();
    for (int64_t line = first; Run& run : runs_) {
      run.weights = next;
      for (int64_t tap = run.begin; tap < run.end(); ++tap) {
        const int64_t i = sums.is_transpose ? tap : line, j = sums.is_transpose ? line : tap;
        *next++ = Real(sums.axis.tap(i, j) * scales_[i - scaled.begin]);
      }
      run.begin += sums.taps.begin;
      ++line;
    }
  }

  std::span<const Run> runs() const { return runs_; }

 private:
  std::vector<Run> runs_;
  std::vector<Real> weights_;
  std::vector<double> scales_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
