// The plan for linear assignment, by shortest augmenting paths: D. F. Crouse, "On implementing 2D
// rectangular assignment algorithms", IEEE Trans. Aerospace and Electronic Systems 52(4), 2016.
//
// The valid rows or the valid columns, whichever are fewer, are the agents, and the others are the
// jobs. Each agent in turn searches, as Dijkstra does, for the cheapest way to a free job through
// jobs that are taken. Its lengths are costs less the prices of their agent and job, which keeps
// them from being negative. An agent that finds no way stays unpaired, and no later pairing would
// open one, so the pairs are as many as can be.
//
// Every step of a search settles one job, so the counts bound every loop. Of jobs at one distance,
// a free one comes first, since it ends the search, and then the lowest.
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

  // Larger costs are scaled down by `kShrink`, so that no sum of them overflows.
  static constexpr double kLargestCost = 0x1p900, kShrink = 0x1p-124;

  // A pair whose cost is not finite is forbidden, and infinitely far.
  template <class T>
  JAXOPS_INLINE static double length(T cost, double factor) {
    return std::fabs(double(cost)) < INFINITY ? double(cost) * factor : INFINITY;
  }

  JAXOPS_INLINE static bool is_too_large(double cost) {
    return std::fabs(cost) > kLargestCost && std::fabs(cost) < INFINITY;
  }

  JAXOPS_INLINE double factor(bool shrinks) const {
    return (maximize ? -1.0 : 1.0) * (shrinks ? double(kShrink) : 1.0);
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
