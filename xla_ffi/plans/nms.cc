#include "plans/nms.h"

namespace jaxops {
namespace {

using ExactLayout = NmsLayout<ExactSize>;

// The order is an operand of the first two versions. The kernels find it for themselves.
NmsPlan read_plan(const Call& call, bool has_order, size_t result_count) {
  const int has_classes = call.choice("has_classes", 2);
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
          .indices = static_cast<int32_t*>(indices.data),
          .valid = static_cast<bool*>(valid.data)};
}

// A shard has fewer images than the lowering saw, and so may want a larger chunk than it can have.
NmsPlan with_workspace(NmsPlan plan, const Workspace& workspace) {
  plan.workspace = workspace;
  plan.chunk = NmsRounds::best_chunk(plan.batch, plan.count);
  while (plan.chunk > 0 && ExactLayout(plan.count, plan.chunk).parts.lines > workspace.lines) {
    plan.chunk -= NmsRounds::kTile;
  }
  return plan;
}

NmsPlan wanting_workspace(const NmsPlan& plan) {
  const ExactSize lines = ExactLayout::wanted_lines(plan.batch, plan.count);
  return with_workspace(plan, Workspace::wanted(plan.batch, lines));
}

}  // namespace

NmsPlan plan_nms(const Call& call) {
  return wanting_workspace(read_plan(call, call.choice("has_order", 2), 2));
}

// The last result is scratch memory, in a layout that the kernels do not use.
NmsPlan plan_nms_with_words(const Call& call) {
  const NmsPlan plan = read_plan(call, call.choice("has_order", 2), 3);
  require(call.results[2].dtype == DType::kS32, "the workspace must be int32");
  return wanting_workspace(plan);
}

NmsPlan plan_nms_with_workspace(const Call& call) {
  const NmsPlan plan = read_plan(call, false, 3);
  const ExactSize least = ExactLayout(plan.count, 0).parts.lines;
  return with_workspace(plan, Workspace::given(call.results[2], plan.batch, least));
}

}  // namespace jaxops
