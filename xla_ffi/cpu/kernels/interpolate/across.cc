#include "cpu/kernels/interpolate/across.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// A longer run is summed in halves, so that its rounding error grows only with its logarithm.
constexpr int kMostSerialTaps = 128;

// Sums one vector of channels in each of `rows` rows.
template <class Real, int lanes, int rows>
struct PixelSums {
  using V = Vec<Real, lanes>;
  V sums[rows] = {};

  JAXOPS_INLINE void add(const Real* from, int64_t pitch, int64_t channels, const Real* weights,
                         int count) {
    for (int k = 0; k < count; ++k, from += channels) {
#pragma GCC unroll 4
      for (int r = 0; r < rows; ++r) sums[r] += weights[k] * load<V>(from + r * pitch);
    }
  }

  [[gnu::noinline]] static PixelSums in_halves(const Real* from, int64_t pitch, int64_t channels,
                                               const Real* weights, int count) {
    PixelSums whole;
    if (count <= kMostSerialTaps) return whole.add(from, pitch, channels, weights, count), whole;
    const int half = count / 2;
    const PixelSums first = in_halves(from, pitch, channels, weights, half);
    whole = in_halves(from + half * channels, pitch, channels, weights + half, count - half);
    for (int r = 0; r < rows; ++r) whole.sums[r] += first.sums[r];
    return whole;
  }

  JAXOPS_INLINE void store_to(Real* to, int64_t pitch) const {
#pragma GCC unroll 4
    for (int r = 0; r < rows; ++r) store(to + r * pitch, sums[r]);
  }
};

// A pixel's last vector runs into the next pixel, which then overwrites that part.
template <int lanes, int rows, bool is_one_vector, class Real, class Runs>
void sum_pixels(Real* to, int64_t to_pitch, const Real* from, int64_t from_pitch, Runs runs,
                int64_t channels) {
  using Sums = PixelSums<Real, lanes, rows>;
  const int32_t first = runs.front().begin;
  const int64_t end = is_one_vector ? 1 : channels;
  for (const auto run : runs) {
    const Real* taps = from + (run.begin - first) * channels;
    const auto each_vector = [&](int count) __attribute__((always_inline)) {
      for (int64_t c = 0; c < end; c += lanes) {
        Sums pixel;
        pixel.add(taps + c, from_pitch, channels, run.weights, count);
        pixel.store_to(to + c, to_pitch);
      }
    };
    if (run.count == 2) {
      each_vector(2);
    } else if (run.count <= kMostSerialTaps) [[likely]] {
      each_vector(run.count);
    } else {
      for (int64_t c = 0; c < end; c += lanes) {
        Sums::in_halves(taps + c, from_pitch, channels, run.weights, run.count)
            .store_to(to + c, to_pitch);
      }
    }
    to += channels;
  }
}

template <int rows, class Real, class Runs>
void sum_rows(Real* to, int64_t to_pitch, const Real* from, int64_t from_pitch, Runs runs,
              int64_t channels) {
  constexpr int wide = kLanes<Real>, narrow = lesser(wide, 4);
  const auto sum = channels <= narrow ? sum_pixels<narrow, rows, true, Real, Runs>
                   : channels <= wide ? sum_pixels<wide, rows, true, Real, Runs>
                                      : sum_pixels<wide, rows, false, Real, Runs>;
  sum(to, to_pitch, from, from_pitch, runs, channels);
}

template <class Real>
JAXOPS_INLINE void transpose_square(Real* to, int64_t to_pitch, const Real* from,
                                    int64_t from_pitch) {
  Vec<Real> square[kLanes<Real>];
#pragma GCC unroll 16
  for (int r = 0; r < kLanes<Real>; ++r) square[r] = load<Vec<Real>>(from + r * from_pitch);
  transpose<Real>(square);
#pragma GCC unroll 16
  for (int r = 0; r < kLanes<Real>; ++r) store(to + r * to_pitch, square[r]);
}

}  // namespace

template <class Real>
void ColumnSums<Real>::run(Real* to, int64_t to_pitch, const Real* from, int64_t from_pitch,
                           int rows, Runs runs, int64_t channels) {
  for (int r = 0, done; r < rows; r += done, to += done * to_pitch, from += done * from_pitch) {
    if (channels <= 2 && r % kLanes<Real> == 0 && rows - r > kLanes<Real> / 2) {
      done = kLanes<Real>;
      by_transposing(to, to_pitch, from, from_pitch, runs, channels);
    } else if (rows - r >= 4) {
      done = 4;
      sum_rows<4>(to, to_pitch, from, from_pitch, runs, channels);
    } else {
      done = 1;
      sum_rows<1>(to, to_pitch, from, from_pitch, runs, channels);
    }
  }
}

template <class Real>
void ColumnSums<Real>::by_transposing(Real* to, int64_t to_pitch, const Real* from,
                                      int64_t from_pitch, Runs runs, int64_t channels) {
  constexpr int lanes = kLanes<Real>;
  const int64_t taps = (runs.back().end() - runs.front().begin) * channels;
  const int64_t sums = std::ssize(runs) * channels;
  taps_.reserve(1, (taps + lanes) * lanes);
  sums_.reserve(1, (sums + lanes) * lanes);
  Real *in = taps_[0], *out = sums_[0];
  for (int64_t x = 0; x < taps; x += lanes) {
    transpose_square(in + x * lanes, lanes, from + x, from_pitch);
  }
  sum_rows<1>(out, 0, in, 0, runs, channels * lanes);
  for (int64_t x = 0; x < sums; x += lanes) {
    transpose_square(to + x, to_pitch, out + x * lanes, lanes);
  }
}

template class ColumnSums<float>;
template class ColumnSums<double>;

}  // namespace jaxops::cpu::JAXOPS_ISA
