// The plan for linear assignment, by shortest augmenting paths: D. F. Crouse, "On implementing 2D
// rectangular assignment algorithms", IEEE Trans. Aerospace and Electronic Systems 52(4), 2016.
//
// The solver keeps the valid rows and columns, and transposes them if the rows are more. Each row
// in turn is then the root of a search, as Dijkstra's, for the cheapest way to a free column
// through columns that are taken. Its lengths are costs less the prices of their row and column,
// which keeps them from being negative.
//
// A row that finds no way has met a group of rows that are one more than their columns, against
// Hall's condition. Those columns are then "scarce", and one of the rows must leave the matching.
// Think of leaving as a column of each row's own, at a cost M that exceeds every other. A scarce
// column's price and its row's then each hold one M, which is never stored. So a search settles
// scarce columns only after all others, and only while they are nearer than the nearest way to
// leave. The result is the cheapest of the largest matchings.
//
// Every step of a search settles one column, so the counts bound every loop. Of columns at one
// distance, a free one comes first, since it ends the search, and then the lowest.
#pragma once

#include "common/call.h"

namespace jaxops {

// On CUDA, a problem with no longer side works in shared memory, and needs no workspace.
constexpr int32_t kMaxSharedSide = 1024;

// For each row or column of the longer side: three doubles, and five integers.
constexpr int64_t kAssignmentWords = 11;

struct AssignmentPlan {
  DType dtype;
  int64_t problems;
  int32_t rows, columns;
  bool maximize;
  const void* costs;
  const uint8_t *valid_rows, *valid_columns;
  int32_t *column_of_row, *row_of_column;

  int32_t* workspace;  // which may be aligned to four bytes only
  int64_t workspace_per_problem;

  // A pair whose cost is not finite is forbidden, and infinitely far.
  template <class T>
  JAXOPS_INLINE double length(T cost) const {
    return std::fabs(double(cost)) < INFINITY ? double(cost) * (maximize ? -1 : 1) : INFINITY;
  }
};

// Keeps the sums of very large floats from overflowing, or from rounding the other lengths away.
struct Rescaling {
  double factor = 1, cap = INFINITY;

  // A problem is left as it is unless a finite length is further than this from 0.
  static constexpr double kLarge = 0x1p20;

  JAXOPS_INLINE double operator()(double length) const {
    return length < INFINITY ? lesser(length * factor, cap) : length;
  }
};

// The least of a problem's finite lengths, and the two greatest that differ.
struct LengthRange {
  double lowest = INFINITY, second = -INFINITY, highest = -INFINITY;

  JAXOPS_INLINE void add(double length) {
    if (!(std::fabs(length) < INFINITY)) return;
    if (length != highest) second = greater(second, lesser(length, highest));
    lowest = lesser(lowest, length), highest = greater(highest, length);
  }

  // The highest may be a filler. Once one such pair outweighs all that the other pairs can differ
  // by, its value changes no answer, and it can be capped.
  JAXOPS_INLINE Rescaling rescaling(int32_t rows) const {
    const double factor = greater(-lowest, highest) > 0x1p900 ? 0x1p-124 : 1;
    const double top = second * factor, spread = top - lowest * factor;
    const double cap = std::fma(spread, rows + 1.0, top + std::fabs(top));
    return {factor, cap > top ? cap : INFINITY};
  }
};

AssignmentPlan plan_assignment(const Call& call);

// Calls `visit` with a value of the costs' type.
template <class Visit>
void visit_cost(DType dtype, Visit&& visit) {
  if (dtype == DType::kS32) return visit(int32_t{});
  dtype == DType::kU32 ? visit(uint32_t{}) : visit_wide(dtype, visit);
}

}  // namespace jaxops
