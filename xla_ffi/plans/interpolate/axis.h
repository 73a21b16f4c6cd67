// How one axis is resized: which source pixels each result pixel sums, and with what weights.
//
// Result pixel i lies at the source position u = (step * i + origin) / unit, and sums the pixels j
// with |j - u| < reach / unit. Those four numbers are whole, and no product of them here reaches
// 2^53. So doubles hold them, and the floor of a quotient is exact.
#pragma once

#include "common/portable.h"

namespace jaxops {

enum class Filter { kNearest, kNearestExact, kLinear, kCubic, kArea };

struct ResizeMode {
  Filter filter;
  bool antialias, align_corners;

  JAXOPS_INLINE bool is_nearest() const { return filter <= Filter::kNearestExact; }
};

// So many source pixels become so many result pixels. Zeros stand for the sides themselves.
struct ResizeRatio {
  int64_t sources = 0, results = 0;
};

// The pixels from `begin` up to `end`.
struct PixelRun {
  int64_t begin, end;

  JAXOPS_INLINE int64_t size() const { return end - begin; }
};

// The source pixel of each result pixel in the nearest modes, with PyTorch's rounding.
class NearestPixel {
 public:
  JAXOPS_INLINE NearestPixel(Filter filter, int32_t sources, int32_t results, ResizeRatio ratio)
      : ratio_(ratio.sources > 0 ? float(ratio.sources) / float(ratio.results)
                                 : float(sources) / float(greater(results, 1))),
        shift_(filter == Filter::kNearestExact ? 0.5f : 0),
        last_(float(sources - 1)) {}

  JAXOPS_INLINE int32_t operator()(int32_t i) const {
    return int32_t(lesser((float(i) + shift_) * ratio_, last_));
  }

  JAXOPS_INLINE float ratio() const { return ratio_; }

 private:
  float ratio_, shift_, last_;
};

class ResizeAxis {
 public:
  // Both sides must be positive.
  JAXOPS_INLINE ResizeAxis(ResizeMode mode, int64_t sources, int64_t results, ResizeRatio ratio)
      : sources_(sources),
        results_(results),
        filter_(mode.filter),
        nearest_(mode.filter, sources, results, ratio) {
    const bool has_ratio = ratio.sources > 0 && filter_ != Filter::kArea && !mode.align_corners;
    const double p = has_ratio ? ratio.sources : sources, q = has_ratio ? ratio.results : results;
    if (p == q) {  // a copy, in every mode
      filter_ = Filter::kLinear;
      return;
    }
    if (mode.align_corners && sources > 1) {
      step_ = p - 1, origin_ = 0, unit_ = greater(q - 1, 1.0);
    } else {
      step_ = 2 * p, origin_ = p - q, unit_ = 2 * q;
    }
    antialias_ = mode.antialias;
    width_ = antialias_ ? greater(step_, unit_) : unit_;
    reach_ = filter_ == Filter::kArea ? p + q : radius() * width_;
  }

  // Neither end of a run falls as `i` grows, or as `j` does below.
  JAXOPS_INLINE PixelRun sources_of(int64_t i) const {
    if (is_nearest()) {
      const int64_t j = nearest_(i);
      return {j, j + 1};
    }
    return within_reach(centre(i), unit_, sources_);
  }

  // The result pixels that sum source pixel `j`.
  JAXOPS_INLINE PixelRun results_of(int64_t j) const {
    if (is_nearest()) return {first_to_read(j), first_to_read(j + 1)};
    return within_reach(j * unit_ - origin_, step_, results_);
  }

  // The weight of source pixel `j` in result pixel `i` is `tap(i, j) * scale(i)`.
  JAXOPS_INLINE double tap(int64_t i, int64_t j) const {
    if (is_nearest() || filter_ == Filter::kArea) return 1;
    // Indices are clamped, so a pixel at the edge also stands for the two beyond it.
    const int64_t first = !antialias_ && j == 0 ? -2 : j;
    const int64_t last = !antialias_ && j == sources_ - 1 ? j + 2 : j;
    double sum = 0;
    for (int64_t k = first; k <= last; ++k) {
      const double x = std::fabs(k * unit_ - centre(i)) / width_;
      if (x < radius()) sum += piece(x >= 1).at(x);
    }
    return sum;
  }

  JAXOPS_INLINE double scale(int64_t i) const {
    if (filter_ == Filter::kArea) return 1.0 / sources_of(i).size();
    return antialias_ ? 1 / sum_of_taps(i) : 1;
  }

  // Whether no result pixel sums more than four source pixels, and the converse. One of the two
  // always holds.
  JAXOPS_INLINE bool sums_few() const { return is_nearest() || 2 * reach_ <= 4 * unit_; }
  JAXOPS_INLINE bool is_summed_by_few() const { return !is_nearest() && 2 * reach_ <= 4 * step_; }

  // Bounds on the sizes of the runs. That of the nearest filters' transposes is an estimate.
  double most_sources() const { return is_nearest() ? 1 : std::ceil(2 * reach_ / unit_); }
  double most_results() const {
    return std::ceil(is_nearest() ? 1 / nearest_.ratio() : 2 * reach_ / step_);
  }

 private:
  struct Polynomial {
    double c0, c1, c2, c3;

    JAXOPS_INLINE double at(double x) const { return ((c3 * x + c2) * x + c1) * x + c0; }
    JAXOPS_INLINE double curvature_at(double x) const { return 6 * c3 * x + 2 * c2; }
  };

  JAXOPS_INLINE bool is_nearest() const { return filter_ <= Filter::kNearestExact; }
  JAXOPS_INLINE int radius() const { return filter_ == Filter::kCubic ? 2 : 1; }
  JAXOPS_INLINE double centre(int64_t i) const { return step_ * i + origin_; }

  // The filter for |x| up to 1, or from 1 to 2. The cubic is that of R. Keys, "Cubic convolution
  // interpolation for digital image processing", IEEE Trans. ASSP 29(6), 1981.
  JAXOPS_INLINE Polynomial piece(bool is_outer) const {
    if (filter_ == Filter::kLinear) return {1, -1, 0, 0};
    const double a = antialias_ ? -0.5 : -0.75;
    return is_outer ? Polynomial{-4 * a, 8 * a, -5 * a, a} : Polynomial{1, 0, -a - 3, a + 2};
  }

  // The k under `count` with |k * spacing - position| < reach.
  JAXOPS_INLINE PixelRun within_reach(double position, double spacing, int64_t count) const {
    const double begin = std::floor((position - reach_) / spacing) + 1;
    const double end = std::ceil((position + reach_) / spacing);
    return {int64_t(clip<double>(begin, 0, count)), int64_t(clip<double>(end, 0, count))};
  }

  // In constant time, however many there are: over m points that lie h apart, the mean of a cubic f
  // is f + f'' h^2 (m^2 - 1) / 24 at their middle.
  JAXOPS_INLINE double sum_of_taps(int64_t i) const {
    const auto cut = [&](int k) {
      return clip<double>(std::ceil((centre(i) + k * width_) / unit_), 0, sources_);
    };
    const double h = unit_ / width_;
    double sum = 0;
    for (int k = -radius(); k < radius(); ++k) {
      const double begin = cut(k), m = cut(k + 1) - begin;
      const double x = std::fabs((begin + (m - 1) / 2) * unit_ - centre(i)) / width_;
      const Polynomial f = piece(k == -2 || k == 1);
      sum += m * (f.at(x) + f.curvature_at(x) * h * h * (m * m - 1) / 24);
    }
    return sum;
  }

  // The first result pixel that reads `j` or a later pixel. Rounding leaves the guess a little out.
  JAXOPS_INLINE int64_t first_to_read(int64_t j) const {
    if (j >= sources_) return results_;
    int64_t i = int64_t(lesser<double>(j / double(nearest_.ratio()), results_));
    while (i > 0 && nearest_(i - 1) >= j) --i;
    while (i < results_ && nearest_(i) < j) ++i;
    return i;
  }

  int64_t sources_, results_;
  Filter filter_;
  NearestPixel nearest_;
  bool antialias_ = false;
  double step_ = 1, origin_ = 0, unit_ = 1;
  double width_ = 1, reach_ = 1;  // of the filter's first piece, and of all of it
};

}  // namespace jaxops
