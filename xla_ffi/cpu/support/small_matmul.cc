#include "cpu/support/small_matmul.h"

#include <array>

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <int rows, int vectors, class Real>
void multiply_block(const Matmul<Real>& product, int64_t row, int64_t column) {
  const Matmul<Real> m = product;  // a copy, which no store can change
  Vec<Real>* c = m.c + row * m.vectors + column;
  Vec<Real> sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    sums[i / vectors][i % vectors] =
        m.accumulate ? c[i / vectors * m.vectors + i % vectors] : Vec<Real>{};
  }
  const Real* a = m.a + row * m.a_row_stride;
  const Vec<Real>* b = m.b + column;
  for (int64_t d = 0; d < m.depth; ++d, a += m.a_depth_stride, b += m.vectors) {
    Vec<Real> scales[rows];
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) scales[i] = splat(a[i * m.a_row_stride]);
#pragma GCC unroll 4
    for (int j = 0; j < vectors; ++j) {
      Vec<Real> factor = b[j];
#if defined(__AVX2__) && (JAXOPS_VECTOR_BYTES == 32 || defined(__AVX512F__))
      asm("" : "+v"(factor));  // or GCC loads it again for each row, and loads become the limit
#endif
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i) sums[i][j] += scales[i] * factor;
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    c[i / vectors * m.vectors + i % vectors] = sums[i / vectors][i % vectors];
  }
}

// The rows of a block whose sums and factors fill the registers: 32 with AVX-512, or else 16.
constexpr int tallest(int vectors) {
  if (kVectorBytes == 64) return vectors > 2 ? 5 : 8;
  return vectors > 2 ? 3 : 4;
}

// In blocks of equal height, since a short one waits on the latency of its few sums.
template <int vectors, class Real>
JAXOPS_INLINE void multiply_columns(const Matmul<Real>& m, int64_t column) {
  constexpr int tall = tallest(vectors);
  static constexpr auto kBlocks = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{multiply_block<i + 1, vectors, Real>...};
  }(std::make_integer_sequence<int, tall>());
  for (int64_t row = 0, left = m.rows, block; left > 0; row += block, left -= block) {
    block = left <= tall ? left : lesser<int64_t>(tall, left / 2);
    kBlocks[block - 1](m, row, column);
  }
}

template <class Real>
JAXOPS_INLINE void multiply_all(const Matmul<Real>& m) {
  int64_t column = 0;
  for (; column + 4 <= m.vectors; column += 4) multiply_columns<4>(m, column);
  switch (m.vectors - column) {
    case 3: return multiply_columns<3>(m, column);
    case 2: return multiply_columns<2>(m, column);
    case 1: return multiply_columns<1>(m, column);
  }
}

template <int vectors, class Real>
void multiply_row_block(const Real* a, int64_t depth, const Vec<Real>* b, int64_t b_stride,
                        Vec<Real>* c) {
  Vec<Real> sums[vectors] = {};
  for (int64_t d = 0; d < depth; ++d, b += b_stride) {
#pragma GCC unroll 16
    for (int j = 0; j < vectors; ++j) sums[j] += a[d] * b[j];
  }
#pragma GCC unroll 16
  for (int j = 0; j < vectors; ++j) c[j] = sums[j];
}

// In blocks of equal width, since a narrow one takes as long as one of eight sums.
template <class Real>
JAXOPS_INLINE void multiply_whole_row(const Real* a, int64_t depth, const Vec<Real>* b,
                                      int64_t b_stride, int64_t vectors, Vec<Real>* c) {
  constexpr int kWidest = 12;
  static constexpr auto kBlocks = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{multiply_row_block<i + 1, Real>...};
  }(std::make_integer_sequence<int, kWidest>());
  for (int64_t block; vectors > 0; vectors -= block, b += block, c += block) {
    block = vectors <= kWidest ? vectors : lesser<int64_t>(kWidest, vectors / 2);
    kBlocks[block - 1](a, depth, b, b_stride, c);
  }
}

}  // namespace

void multiply_row(const float* a, int64_t depth, const Vec<float>* b, int64_t b_stride,
                  int64_t vectors, Vec<float>* c) {
  multiply_whole_row(a, depth, b, b_stride, vectors, c);
}

void multiply_row(const double* a, int64_t depth, const Vec<double>* b, int64_t b_stride,
                  int64_t vectors, Vec<double>* c) {
  multiply_whole_row(a, depth, b, b_stride, vectors, c);
}

void multiply(const Matmul<float>& product) { multiply_all(product); }
void multiply(const Matmul<double>& product) { multiply_all(product); }

}  // namespace jaxops::cpu::JAXOPS_ISA
