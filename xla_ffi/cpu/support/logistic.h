// The sigmoid and softplus of a vector, to a few ulp for any logit. All go through
// e = exp(-|z|), which lies in [0, 1] and so cannot overflow.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class Real>
using Bits = Vec<std::make_unsigned_t<MaskLane<Real>>>;

// Adding this rounds to an integer, and leaves it in the low bits.
template <class Real>
constexpr Real kRounder = Real(1.5) * Real(int64_t{1} << (std::numeric_limits<Real>::digits - 1));

// Two Horner chains in x^2, since these loops wait on latency. The constant, which is the largest
// term, is added last.
template <class Real, size_t terms>
JAXOPS_INLINE Vec<Real> polynomial(Vec<Real> x, const std::array<Real, terms>& coefficients) {
  const Vec<Real> square = x * x;
  Vec<Real> chains[2];
#pragma GCC unroll 20
  for (size_t i = terms - 1; i > 0; --i) {
    chains[i % 2] =
        i + 2 >= terms ? splat(coefficients[i]) : chains[i % 2] * square + coefficients[i];
  }
  return (chains[0] * x + chains[1]) * x + coefficients[0];
}

// exp(-|z|) = 2^m exp(r), with m the nearest integer to -|z| / ln 2, so that |r| <= 0.35.
template <class Real>
JAXOPS_INLINE Vec<Real> exp_minus_abs(Vec<Real> z) {
  using Limits = std::numeric_limits<Real>;
  static constexpr auto kSeries = [] {
    std::array<Real, sizeof(Real) == 4 ? 8 : 14> series{};
    double term = 1;
    for (size_t i = 0; i < series.size(); term /= ++i) series[i] = Real(term);
    return series;
  }();
  // ln 2 in two parts, the first short enough for its product with m to be exact.
  constexpr Real kLn2High = sizeof(Real) == 4 ? 0x1.62ep-1 : 0x1.62e42feep-1;
  constexpr Real kLn2Low = sizeof(Real) == 4 ? 3.1946184945309415e-5 : 1.9082149292705877e-10;
  constexpr Real kUnderflow = Real(0.6931) * (Limits::min_exponent - 1);

  const Vec<Real> x = Vec<Real>(Bits<Real>(z) | Bits<Real>(splat(Real(-0.0))));
  const Vec<Real> shifted = x * Real(1.4426950408889634) + kRounder<Real>;
  const Vec<Real> m = shifted - kRounder<Real>;
  const Vec<Real> r = x - m * kLn2High - m * kLn2Low;
  const auto power = (Bits<Real>(shifted) + (Limits::max_exponent - 1)) << (Limits::digits - 1);
  return keep(~(x < kUnderflow), polynomial<Real>(r, kSeries) * Vec<Real>(power));
}

// For q >= 0, log(1 + q) = m ln 2 + 2 atanh(s), where s = (1 + q - 2^m) / (1 + q + 2^m). The
// nearest power of two makes |s| < 0.172.
template <class Real>
JAXOPS_INLINE Vec<Real> log1p(Vec<Real> q) {
  using Limits = std::numeric_limits<Real>;
  static constexpr auto kSeries = [] {
    std::array<Real, sizeof(Real) == 4 ? 5 : 11> series{};
    for (size_t i = 0; i < series.size(); ++i) series[i] = Real(2.0 / (2 * i + 1));
    return series;
  }();
  constexpr Real kRoot2 = std::numbers::sqrt2_v<Real>;
  const auto exponent = Bits<Real>(q * kRoot2 + kRoot2) >> (Limits::digits - 1);
  const auto power = Vec<Real>(exponent << (Limits::digits - 1));
  const Vec<Real> m = Vec<Real>(exponent + Bits<Real>(splat(kRounder<Real>))) -
                      (kRounder<Real> + (Limits::max_exponent - 1));
  const Vec<Real> s = (q - (power - 1)) / (q + (power + 1));
  return m * std::numbers::ln2_v<Real> + s * polynomial<Real>(s * s, kSeries);
}

template <class Real>
JAXOPS_INLINE Vec<Real> sigmoid(Vec<Real> z, Vec<Real> e) {
  return (z < 0 ? e : splat(Real(1))) / (Real(1) + e);
}

// A loop of its own overlaps more iterations than one with the whole chain of dependences.
template <class Real>
JAXOPS_INLINE void exp_minus_abs_each(const Vec<Real>* z, Vec<Real>* e, int64_t count) {
  for (int64_t i = 0; i < count; ++i) e[i] = exp_minus_abs<Real>(z[i]);
}

// In place.
template <class Real>
JAXOPS_INLINE void apply_sigmoid(Vec<Real>* values, Vec<Real>* scratch, int64_t count) {
  exp_minus_abs_each<Real>(values, scratch, count);
  for (int64_t i = 0; i < count; ++i) values[i] = sigmoid<Real>(values[i], scratch[i]);
}

// A sum of softplus(z) - t z, arranged so that a confident, correct logit cancels nothing. The
// terms share one logarithm, of the product of their 1 + e.
template <class Real>
class CrossEntropies {
 public:
  // Each may double the product.
  static constexpr int kMostTerms = std::numeric_limits<Real>::max_exponent - 2;

  JAXOPS_INLINE void add(Mask<Real> counts, Vec<Real> z, Vec<Real> e, Vec<Real> t) {
    e = keep(counts, e);
    linear_ += keep(counts, (keep(z > 0, splat(Real(1))) - t) * z);
    product_less_one_ += product_less_one_ * e + e;
  }

  JAXOPS_INLINE Vec<Real> total() const { return linear_ + log1p<Real>(product_less_one_); }

 private:
  Vec<Real> linear_{}, product_less_one_{};
};

// sigmoid(z) - t, likewise.
template <class Real>
JAXOPS_INLINE Vec<Real> cross_entropy_slope(Vec<Real> z, Vec<Real> e, Vec<Real> t) {
  const Vec<Real> tail = e / (Real(1) + e);
  return z > 0 ? (Real(1) - t) - tail : tail - t;
}

}  // namespace jaxops::cpu::JAXOPS_ISA
