#include "plans/nms.h"

namespace jaxops {
namespace {

NmsPlan read_plan(const Call& call, size_t result_count) {
  const int has_classes = call.choice("has_classes", 2), has_order = call.choice("has_order", 2);
  call.require_arity(4 + has_classes + has_order, result_count);
  const auto& in = call.operands;
  const Buffer &boxes = in[0], &scores = in[1], &indices = call.results[0],
               &valid = call.results[1];
  require(scores.rank() > 0 && indices.rank() > 0, "scores and results must have an axis");
  const Dims batch = scores.dims.first(scores.rank() - 1);
  const int64_t n = scores.from_end(1), most = indices.from_end(1);
  // Kernels count in int32, in steps of up to 1,024 that may pass the end.
  require(greater(n, most) <= INT32_MAX - 1024, "indices must fit int32");
  require(
      boxes.is(sum_dtype(boxes.dtype), batch, {n, 4}) && scores.dtype == sum_dtype(scores.dtype),
      "boxes [..., n, 4] and scores [..., n] must be float32 or float64");
  require(in[2].is(boxes.dtype, batch) && in[3].is(scores.dtype, batch),
          "each image must have thresholds in the dtypes of its boxes and of its scores");
  require(!has_classes || (is_integer(in[4].dtype) && in[4].is(in[4].dtype, batch, {n})),
          "classes must be integers of shape [..., n]");
  require(!has_order || in.back().is(DType::kS32, batch, {n}),
          "the order must be int32 of shape [..., n]");
  require(indices.is(DType::kS32, batch, {most}) && valid.is(DType::kBool, batch, {most}),
          "the results must be int32 and bool, of shape [..., max_output]");
  return {.batch = element_count(batch),
          .count = int32_t(n),
          .max_output = int32_t(most),
          .box_dtype = boxes.dtype,
          .score_dtype = scores.dtype,
          .boxes = boxes.data,
          .iou_thresholds = in[2].data,
          .scores = scores.data,
          .score_thresholds = in[3].data,
          .classes = has_classes ? Integers{in[4].data, in[4].dtype} : Integers{},
          .order = has_order ? static_cast<const int32_t*>(in.back().data) : nullptr,
          .indices = static_cast<int32_t*>(indices.data),
          .valid = static_cast<bool*>(valid.data)};
}

}  // namespace

NmsPlan plan_nms(const Call& call) { return read_plan(call, 2); }

NmsPlan plan_nms_in_rounds(const Call& call) {
  NmsPlan plan = read_plan(call, 3);
  const Buffer &indices = call.results[0], &workspace = call.results[2];
  const int64_t chunk = workspace.rank() > 0 ? workspace.from_end(1) : 0;
  require(chunk > 0 && chunk <= NmsWorkspace::kMaxChunk && chunk % NmsWorkspace::kTile == 0,
          "the workspace's last axis must be a multiple of 128, and at most 4096");
  const int64_t rows = NmsWorkspace::rows(chunk, call.choice("has_order", 2) ? 0 : plan.count);
  require(workspace.is(DType::kS32, indices.dims.first(indices.rank() - 1), {rows, chunk}),
          "the workspace must be int32, with the rows that its last axis implies");
  plan.workspace = {static_cast<int32_t*>(workspace.data), int32_t(chunk), rows * chunk};
  return plan;
}

}  // namespace jaxops
