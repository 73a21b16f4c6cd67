// Applies one sparse matrix to the rows of an `[h, w, c]` array, and then one to its columns.
//
// Rows are blended along memory, so that vectors are full for any `c`. Columns are blended along
// the channels. Where those cannot fill a vector, as many rows as it has lanes are transposed, and
// serve as further channels.
#pragma once

#include "cpu/kernels/roi_align/weights.h"
#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <int vectors, class Real, class T>
JAXOPS_INLINE void blend_block(Real* to, const T* from, std::span<const Term<Real>> terms,
                               int64_t pitch, int64_t lead) {
  Vec<Real> sums[vectors] = {};
  for (const Term<Real>& term : terms) {
    const T* source = from + term.at * pitch;
    if (lead) prefetch_bytes(source, lead, vectors * kLanes<Real> * sizeof(T));
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) {
      sums[v] += term.weight * load_as<Real>(source + v * kLanes<Real>);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) store(to + v * kLanes<Real>, sums[v]);
}

// Writes whole vectors of the sum of `weight * from[at * pitch + i]`.
template <class Real, class T>
JAXOPS_INLINE void blend(Real* to, const T* from, std::span<const Term<Real>> terms, int64_t pitch,
                         int64_t vectors, int64_t lead = 0) {
  constexpr int lanes = kLanes<Real>;
  for (; vectors >= 8; vectors -= 8, to += 8 * lanes, from += 8 * lanes) {
    blend_block<8>(to, from, terms, pitch, lead);
  }
  if (vectors >= 4) {
    blend_block<4>(to, from, terms, pitch, 0);
    vectors -= 4, to += 4 * lanes, from += 4 * lanes;
  }
  if (vectors == 3) blend_block<3>(to, from, terms, pitch, 0);
  if (vectors == 2) blend_block<2>(to, from, terms, pitch, 0);
  if (vectors == 1) blend_block<1>(to, from, terms, pitch, 0);
}

template <class Real>
class Resampler {
 public:
  explicit Resampler(int64_t channels) : channels_(channels) {}

  // The caller fills this, and calls `lay_out` before `apply`.
  Weights<Real> columns;

  // Gives the columns that are read a place in a strip, and points the terms there.
  void lay_out() {
    runs_.clear(), strip_vectors_ = 0;
    if (!columns.terms.empty()) find_runs();
    for (Run& run : runs_) {
      run.slot = strip_vectors_ * lanes;
      strip_vectors_ += ceil_div((run.end - run.begin) * channels_, lanes);
    }
    for (Term<Real>& term : columns.terms) {
      const Run& run =
          runs_.size() == 1 ? runs_[0] : *std::ranges::upper_bound(runs_, term.at, {}, &Run::end);
      term.at = run.slot + (term.at - run.begin) * channels_;
    }
    line_vectors_ = ceil_div(columns.lines() * channels_, lanes);
    // A blend of channels may read and write up to a vector past the last.
    grow(strips_, group() * strip_vectors_ + 1), grow(lines_, group() * line_vectors_ + 1);
    if (group() > 1) grow(turned_, lanes * (strip_vectors_ + line_vectors_));
  }

  // Calls `emit(row, values)` for each line of `rows`, with null if it is all zeros. Otherwise
  // `values` has the channels of each line of `columns`. Nothing at or past `end` is read.
  template <class T, class Emit>
  void apply(const T* source, int64_t pitch, const T* end, const Weights<Real>& rows, Emit emit) {
    int32_t held[lanes];
    int count = 0;
    for (int32_t i = 0; i < rows.lines(); ++i) {
      if (rows.line(i).empty() || runs_.empty()) {
        emit(rows.first_line + i, nullptr);
      } else {
        blend_rows(elements(strips_, count * strip_vectors_), source, rows.line(i), pitch, end);
        held[count++] = rows.first_line + i;
      }
      if (count == group() || (count > 0 && i + 1 == rows.lines())) {
        blend_columns();
        for (int r = 0; r < count; ++r) emit(held[r], lines_.data() + r * line_vectors_);
        count = 0;
      }
    }
  }

 private:
  static constexpr int lanes = kLanes<Real>;
  using Vectors = std::vector<Vec<Real>>;

  // Consecutive columns of the source, and where they start in a strip.
  struct Run {
    int64_t begin, end, slot;
  };

  static void grow(Vectors& vectors, size_t size) {
    if (vectors.size() < size) vectors.resize(size);
  }

  static Real* elements(Vectors& vectors, int64_t from = 0) {
    return reinterpret_cast<Real*>(vectors.data() + from);
  }

  int group() const { return channels_ < lanes ? lanes : 1; }

  // A fixed number of samples in a large box leaves gaps, which are skipped if they fill a vector.
  void find_runs() {
    const int64_t bridged = ceil_div(lanes, channels_) - 1;
    const auto [low, high] = std::ranges::minmax(columns.terms, {}, &Term<Real>::at);
    if (high.at - low.at < std::ssize(columns.terms) * (bridged + 1)) {
      return runs_.push_back({low.at, high.at + 1, 0});
    }
    places_.clear();
    for (const Term<Real>& term : columns.terms) places_.push_back(term.at);
    std::ranges::sort(places_);
    for (const int64_t at : places_) {
      if (runs_.empty() || at > runs_.back().end + bridged) runs_.push_back({at, at, 0});
      runs_.back().end = at + 1;
    }
  }

  template <class T>
  [[gnu::noinline]] void blend_rows(Real* strip, const T* source, std::span<const Term<Real>> terms,
                                    int64_t pitch, const T* end) const {
    for (const Run& run : runs_) {
      const T* from = source + run.begin * channels_;
      const int64_t length = (run.end - run.begin) * channels_;
      const int64_t vectors =
          lesser(ceil_div(length, lanes), (end - from - terms.back().at * pitch) / lanes);
      blend(strip + run.slot, from, terms, pitch, vectors, kPrefetchLead);
      if (const int64_t done = vectors * lanes; done < length) {
        Vec<Real> sum{};
        for (const Term<Real>& term : terms) {
          sum += term.weight * load_first<Real>(from + term.at * pitch + done, length - done, end);
        }
        store(strip + run.slot + done, sum);
      }
    }
  }

  [[gnu::noinline]] void blend_columns() {
    if (group() == 1) {
      const int64_t channels = channels_, vectors = ceil_div(channels, lanes);
      for (int64_t i = 0, count = columns.lines(); i < count; ++i) {
        blend(elements(lines_) + i * channels, elements(strips_), columns.line(i), 1, vectors);
      }
      return;
    }
    Vec<Real>*across = turned_.data(), *blended = across + lanes * strip_vectors_;
    turn(across, lanes, 1, strips_.data(), 1, strip_vectors_, strip_vectors_);
    const int64_t channels = channels_;
    for (int64_t i = 0, count = columns.lines(); i < count; ++i) {
      blend(reinterpret_cast<Real*>(blended + i * channels), reinterpret_cast<Real*>(across),
            columns.line(i), lanes, channels);
    }
    turn(lines_.data(), 1, line_vectors_, blended, lanes, 1, line_vectors_);
  }

  // Transposes squares of vectors. Each side has a step between squares, and a pitch within one.
  [[gnu::noinline]] static void turn(Vec<Real>* to, int64_t to_step, int64_t to_pitch,
                                     const Vec<Real>* from, int64_t from_step, int64_t from_pitch,
                                     int64_t squares) {
    for (; squares > 0; --squares, to += to_step, from += from_step) {
      Vec<Real> square[lanes];
#pragma GCC unroll 16
      for (int r = 0; r < lanes; ++r) square[r] = from[r * from_pitch];
      transpose<Real>(square);
#pragma GCC unroll 16
      for (int r = 0; r < lanes; ++r) to[r * to_pitch] = square[r];
    }
  }

  const int64_t channels_;
  std::vector<Run> runs_;
  std::vector<int64_t> places_;
  int64_t strip_vectors_ = 0, line_vectors_ = 0;
  Vectors strips_, turned_, lines_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
