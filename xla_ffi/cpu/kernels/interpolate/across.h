// The pass across a group of rows, from one scratch array to another.
//
// Rows share their runs, so summing several at once needs no padding of a run with zeros, which
// would spread a NaN. Pixels of several channels are summed as vectors. For one or two channels the
// rows are transposed first, so that the lanes of a vector are rows.
#pragma once

#include "cpu/kernels/interpolate/run_table.h"
#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Vectors are read and written whole, so the rows have room for one beyond their last element.
template <class Real>
class ScratchRows {
 public:
  void reserve(int64_t rows, int64_t elements) {
    // An odd number of cache lines keeps the rows in different sets of the cache.
    constexpr int64_t line = kLineBytes / sizeof(Real);
    pitch_ = (ceil_div(elements + kLanes<Real>, line) | 1) * line;
    vectors_.resize(greater<size_t>(vectors_.size(), rows * pitch_ / kLanes<Real>));
  }

  Real* operator[](int64_t row) { return reinterpret_cast<Real*>(vectors_.data()) + row * pitch_; }
  int64_t pitch() const { return pitch_; }

 private:
  struct alignas(kVectorBytes) Vector {
    Real lanes[kLanes<Real>];
  };

  std::vector<Vector> vectors_;
  int64_t pitch_ = 0;
};

template <class Real>
class ColumnSums {
 public:
  using Runs = std::span<const typename RunTable<Real>::Run>;

  // So many rows must exist in both arrays, even if fewer are wanted.
  static constexpr int kGroup = greater(kLanes<Real>, 4);

  // The rows that are best given at once. More would only crowd the cache.
  static int group_for(int64_t channels) { return channels <= 2 ? kGroup : 4; }

  // `from` starts at the first tap of the first run.
  void run(Real* to, int64_t to_pitch, const Real* from, int64_t from_pitch, int rows, Runs runs,
           int64_t channels);

 private:
  void by_transposing(Real* to, int64_t to_pitch, const Real* from, int64_t from_pitch, Runs runs,
                      int64_t channels);

  ScratchRows<Real> taps_, sums_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
