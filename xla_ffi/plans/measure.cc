#include "plans/measure.h"

namespace jaxops {

MeasurePlan plan_measure(const Call& call) {
  const bool has_workspace = call.results.size() > 3;
  call.require_arity(1, 3 + has_workspace);
  const Buffer &labels = call.operands[0], &areas = call.results[0];
  const int rank = labels.rank() - areas.rank() + 1;
  require(labels.dtype == DType::kS32 && areas.rank() > 0 && (rank == 2 || rank == 3),
          "labels must be int32 images or volumes, and areas of shape [..., n]");
  const Dims batch = labels.dims.first(labels.rank() - rank);
  const int64_t n = areas.from_end(1);
  require(n < INT32_MAX, "labels must fit int32");
  require(
      areas.is(DType::kS32, batch, {n}) && call.results[1].is(DType::kS32, batch, {n, 2 * rank}) &&
          call.results[2].is(DType::kF32, batch, {n, rank}),
      "the results must be int32 [..., n], int32 [..., n, 2 * rank] and float32 [..., n, rank]");
  MeasurePlan plan{.shape = Volumes::of(labels.dims, rank),
                   .rank = rank,
                   .max_label = int32_t(n),
                   .labels = static_cast<const int32_t*>(labels.data),
                   .areas = static_cast<int32_t*>(areas.data),
                   .windows = static_cast<int32_t*>(call.results[1].data),
                   .centroids = static_cast<float*>(call.results[2].data)};
  if (has_workspace) {
    plan.workspace = Workspace::given(call.results[3], plan.shape.batch,
                                      MeasureLayout<ExactSize>(n).parts.lines);
  }
  return plan;
}

}  // namespace jaxops
