// The register-blocked product behind every contraction in the mask head.
#pragma once

#include "cpu/support/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

// c[i][j] = the sum over d of a[i][d] * b[d][j]. `b` and `c` have rows of `vectors` whole vectors;
// `a` has any strides, so it can be used transposed.
template <class Real>
struct Matmul {
  int64_t rows, depth, vectors;
  const Real* a;
  int64_t a_row_stride, a_depth_stride;
  const Vec<Real>* b;
  Vec<Real>* c;
  bool accumulate;  // add to `c` rather than overwrite it
};

void multiply(const Matmul<float>& product);
void multiply(const Matmul<double>& product);

// The same for a single row, of `vectors` vectors. Rows of `b` are `b_stride` vectors apart.
void multiply_row(const float* a, int64_t depth, const Vec<float>* b, int64_t b_stride,
                  int64_t vectors, Vec<float>* c);
void multiply_row(const double* a, int64_t depth, const Vec<double>* b, int64_t b_stride,
                  int64_t vectors, Vec<double>* c);

}  // namespace jaxops::cpu::JAXOPS_ISA
