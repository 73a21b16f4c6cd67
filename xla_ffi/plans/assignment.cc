#include "plans/assignment.h"

namespace jaxops {

AssignmentPlan plan_assignment(const Call& call) {
  call.require_arity(3, 3);
  const Buffer &costs = call.operands[0], &workspace = call.results[2];
  require(costs.rank() >= 2 && (costs.dtype == DType::kF32 || costs.dtype == DType::kF64 ||
                                costs.dtype == DType::kS32 || costs.dtype == DType::kU32),
          "costs must be float32, float64, int32 or uint32, of shape [..., n, m]");
  const Dims batch = costs.dims.first(costs.rank() - 2);
  const int64_t n = costs.from_end(2), m = costs.from_end(1);
  require(greater(n, m) <= 1 << 30, "a side must be at most 2^30");
  require(call.operands[1].is(DType::kBool, batch, {n}) &&
              call.operands[2].is(DType::kBool, batch, {m}),
          "the valid rows and columns must be bool, of shapes [..., n] and [..., m]");
  require(
      call.results[0].is(DType::kS32, batch, {n}) && call.results[1].is(DType::kS32, batch, {m}),
      "the partners must be int32, of shapes [..., n] and [..., m]");
  require(workspace.rank() > 0 && workspace.is(DType::kS32, batch, {workspace.from_end(1)}),
          "the workspace must be int32, of shape [..., words]");
  return {.dtype = costs.dtype,
          .problems = n + m > 0 ? element_count(batch) : 0,
          .rows = int32_t(n),
          .columns = int32_t(m),
          .maximize = call.choice("maximize", 2) == 1,
          .costs = costs.data,
          .valid_rows = static_cast<const uint8_t*>(call.operands[1].data),
          .valid_columns = static_cast<const uint8_t*>(call.operands[2].data),
          .column_of_row = static_cast<int32_t*>(call.results[0].data),
          .row_of_column = static_cast<int32_t*>(call.results[1].data),
          .workspace = static_cast<int32_t*>(workspace.data),
          .workspace_per_problem = workspace.from_end(1)};
}

}  // namespace jaxops
