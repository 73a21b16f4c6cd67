// Applies the product of a matrix for the rows and one for the columns to an `[h, w, c]` array, in
// one step. Each result is summed in registers, straight from the source. That takes more products
// than the resampler's two steps, but stores nothing between them, and it knows every address in
// advance. It suits feature maps, whose pixels are many vectors long.
#pragma once

#include "cpu/kernels/roi_align/weights.h"
#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class T>
class PixelBlender {
  using Real = Sum<T>;
  static constexpr int lanes = kLanes<Real>;

  // A pixel is summed in blocks of this many vectors.
  static constexpr int kVectors = 8, kBlock = kVectors * lanes;

  // With shorter pixels, listing the terms costs more than the single step saves.
  static constexpr int kLeastPixelBytes = 1024;

  // A box may have the square of this many terms, which bounds their memory and a sum's rounding.
  static constexpr int kMostTermsOnAxis = 64;

  // Neighbouring results share most of their pixels, so only some of these requests are new.
  static constexpr int kTermsAhead = 16;

 public:
  explicit PixelBlender(int64_t channels) : channels_(channels) {}

  // This depends on the box alone, so a sum does not depend on how the work is split.
  bool suits(const RoiAxis& down, const RoiAxis& across) const {
    const auto terms = [](const RoiAxis& axis) {
      return lesser(2 * axis.total, std::fabs(axis.length) + 2.0 * axis.bins);
    };
    return channels_ % kBlock == 0 && channels_ * sizeof(T) >= kLeastPixelBytes &&
           terms(down) <= kMostTermsOnAxis && terms(across) <= kMostTermsOnAxis;
  }

  // Line `i` of `rows` and line `j` of `columns` give the pixel at `to + i * to_pitch + j * c`,
  // which is written, or with `adds` is added to.
  template <bool adds, class Out>
  [[gnu::noinline]] void apply(const T* source, int64_t pitch, const Weights<Real>& rows,
                               const Weights<Real>& columns, Out* to, int64_t to_pitch) {
    const Term<Real>* next = list_terms(rows, pitch, columns);
    const int64_t channels = channels_;
    for (int64_t i = 0; i < rows.lines(); ++i) {
      for (int64_t j = 0; j < columns.lines(); ++j) {
        const std::span terms(next, rows.line(i).size() * columns.line(j).size());
        next += terms.size();
        if (adds && terms.empty()) continue;
        Out* pixel = to + i * to_pitch + j * channels;
        for (int64_t c = 0; c < channels; c += kBlock) sum<adds>(pixel + c, source + c, terms);
      }
    }
  }

 private:
  // In the order of their use. Spare entries follow, for the prefetches to look at.
  const Term<Real>* list_terms(const Weights<Real>& rows, int64_t pitch,
                               const Weights<Real>& columns) {
    const size_t count = rows.terms.size() * columns.terms.size();
    terms_.resize(greater(terms_.size(), count + kTermsAhead));
    Term<Real>* next = terms_.data();
    for (int64_t i = 0; i < rows.lines(); ++i) {
      for (int64_t j = 0; j < columns.lines(); ++j) {
        for (const Term<Real> y : rows.line(i)) {
          for (const Term<Real> x : columns.line(j)) {
            *next++ = {y.at * pitch + x.at * channels_, y.weight * x.weight};
          }
        }
      }
    }
    return terms_.data();
  }

  template <bool adds, class Out>
  JAXOPS_INLINE void sum(Out* to, const T* source, std::span<const Term<Real>> terms) const {
    Vec<Real> sums[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = adds ? load_as<Real>(to + v * lanes) : Vec<Real>{};
    for (const Term<Real>& term : terms) {
      prefetch_bytes(source, (&term)[kTermsAhead].at * sizeof(T), kBlock * sizeof(T));
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        sums[v] += term.weight * load_as<Real>(source + term.at + v * lanes);
      }
    }
    if (!adds) prefetch_bytes(to, kPrefetchLead, kBlock * sizeof(Out));
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) store_as(to + v * lanes, sums[v]);
  }

  const int64_t channels_;
  std::vector<Term<Real>> terms_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
