// Adds up the innermost loop of a fold: the segments along the last axis, for a batch of rows.
#pragma once

#include <array>
#include <span>

#include "cpu/support/bytes.h"
#include "cpu/support/segments.h"
#include "plans/fold.h"

namespace jaxops::cpu::JAXOPS_ISA {

// A batch of rows, and the elements from each to the next.
struct FoldRows {
  int64_t count = 1, sum_pitch = 0, term_pitch = 0;
};

template <class T, class Real>
class RowFolder {
  using V = Vec<Real>;
  static constexpr int kWide = kLanes<Real>;

 public:
  explicit RowFolder(const FoldPlan& plan)
      : cell_(plan.map.cell),
        terms_begin_(static_cast<const T*>(plan.terms)),
        terms_end_(terms_begin_ + plan.map.result_count) {}

  // Where `overwrite` is set, the first segment reaches each sum of a row once, and the rows of
  // sums are adjacent.
  void add(std::span<const Segment> segments, FoldRows rows, bool overwrite, Real* sums,
           const T* terms) const {
    // Sums that need to be wider than usual have far more terms than a short row has taps.
    if constexpr (std::is_same_v<Real, Sum<T>>) {
      if (overwrite && rows.count > kWide && segments[0].count * cell_ <= kWide) {
        const auto [first, last] = fold_short_rows(segments, rows, sums, terms);
        add_by_segment(segments, {first, rows.sum_pitch, rows.term_pitch}, true, sums, terms);
        rows.count -= last, sums += last * rows.sum_pitch, terms += last * rows.term_pitch;
      }
    }
    add_by_segment(segments, rows, overwrite, sums, terms);
  }

 private:
  // Calls `visit(sum, term, count)` on each run in which sums and terms both ascend.
  template <class Visit>
  JAXOPS_INLINE void for_each_run(std::span<const Segment> segments, Visit visit) const {
    for (const Segment& segment : segments) {
      const int64_t length = segment.step == 1 ? segment.count : 1;
      for (int64_t i = 0; i < segment.count; i += length) {
        visit((segment.source + i * segment.step) * cell_, (segment.result + i) * cell_,
              length * cell_);
      }
    }
  }

  // A run at a time, so that the loop over rows is inside the choice of how to add it.
  void add_by_segment(std::span<const Segment> segments, FoldRows rows, bool overwrite, Real* sums,
                      const T* terms) const {
    for_each_run(segments,
                 [&](int64_t sum, int64_t term, int64_t count) __attribute__((always_inline)) {
                   if (std::exchange(overwrite, false))
                     return copy_run(count, rows, sums + sum, terms + term);
                   add_run(count, rows, sums + sum, terms + term);
                 });
  }

  static void copy_run(int64_t count, FoldRows rows, Real* sums, const T* terms) {
    if constexpr (std::is_same_v<T, Real>) {
      constexpr int64_t bytes = sizeof(T);
      copy_rows(reinterpret_cast<char*>(sums), reinterpret_cast<const char*>(terms), count * bytes,
                {rows.count, rows.sum_pitch * bytes, rows.term_pitch * bytes}, kPrefetchLead);
    } else {
      for (int64_t row = 0; row < rows.count;
           ++row, sums += rows.sum_pitch, terms += rows.term_pitch) {
        if (count < kWide) {
          std::copy_n(terms, count, sums);
          continue;
        }
        for (int64_t i = 0; i < count - kWide; i += kWide) {
          prefetch(terms + i, kPrefetchLead);
          store(sums + i, load_as<Real>(terms + i));
        }
        store(sums + count - kWide, load_as<Real>(terms + count - kWide));
      }
    }
  }

  JAXOPS_INLINE static void add_run(int64_t count, FoldRows rows, Real* sums, const T* terms) {
    const int64_t whole = count - count % kWide;
    for (int64_t row = 0; whole > 0 && row < rows.count; ++row) {
      Real* to = sums + row * rows.sum_pitch;
      const T* from = terms + row * rows.term_pitch;
      for (int64_t i = 0; i < whole; i += kWide)
        store(to + i, load<V>(to + i) + load_as<Real>(from + i));
    }
    for (int64_t i = whole; i < count; ++i) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows.count; ++row) {
        sums[row * rows.sum_pitch + i] += Real(terms[row * rows.term_pitch + i]);
      }
    }
  }

  // A row of sums that fits one vector is the sum of a few shifted loads of its terms.
  struct Tap {
    int64_t shift;
    Mask<Real> lanes;
  };
  static constexpr int kMaxTaps = 5;

  // Folds rows [first, second) in one pass. Whole vectors would overrun the others.
  std::pair<int64_t, int64_t> fold_short_rows(std::span<const Segment> segments, FoldRows rows,
                                              Real* sums, const T* terms) const {
    Tap taps[kMaxTaps];
    int64_t count = 0, least = 0, greatest = 0;
    for_each_run(segments, [&](int64_t sum, int64_t term, int64_t length) {
      least = std::min(least, term - sum), greatest = std::max(greatest, term - sum);
      if (count < kMaxTaps) taps[count] = {term - sum, lanes_between<Real>(sum, sum + length)};
      ++count;
    });
    const int64_t before = terms - terms_begin_ + least,
                  after = terms_end_ - terms - greatest - kWide;
    const int64_t first = before < 0 ? ceil_div(-before, rows.term_pitch) : 0;
    const int64_t last =
        std::min(rows.count - ceil_div(kWide, rows.sum_pitch), after / rows.term_pitch);
    if (count > kMaxTaps || first >= last) return {0, 0};
    static constexpr std::array kLoops = {add_taps<1>, add_taps<2>, add_taps<3>, add_taps<4>,
                                          add_taps<kMaxTaps>};
    kLoops[count - 1](taps, {last - first, rows.sum_pitch, rows.term_pitch},
                      sums + first * rows.sum_pitch, terms + first * rows.term_pitch);
    return {first, last};
  }

  // Each store spills into the next rows, which are then written over it.
  template <int count>
  static void add_taps(const Tap* given, FoldRows rows, Real* __restrict sums,
                       const T* __restrict terms) {
    if (rows.sum_pitch == 1 && rows.term_pitch == count) {
      // Each row has a single sum, so the compiler vectorises across rows.
      for (int64_t row = 0; row < rows.count; ++row) {
        Real total = Real(terms[row * count]);
        for (int i = 1; i < count; ++i) total += Real(terms[row * count + i]);
        sums[row] = total;
      }
      return;
    }
    std::array<Tap, count> taps;
    std::copy_n(given, count, taps.begin());
    const auto fold_row = [&]() __attribute__((always_inline)) {
      V total = load_as<Real>(terms + taps[0].shift);
#pragma GCC unroll 4
      for (int i = 1; i < count; ++i) {
        total = taps[i].lanes < 0 ? total + load_as<Real>(terms + taps[i].shift) : total;
      }
      store(sums, total);
      sums += rows.sum_pitch, terms += rows.term_pitch;
    };
    for (; rows.count >= 2; rows.count -= 2) {
      prefetch(terms, kPrefetchLead), prefetch(sums, kPrefetchLead);
      fold_row(), fold_row();
    }
    if (rows.count > 0) fold_row();
  }

  const int64_t cell_;
  const T *const terms_begin_, *const terms_end_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
