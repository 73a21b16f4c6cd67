#include "plans/roi_align.h"

namespace jaxops {
namespace {

int32_t roi_side(int64_t side) {
  require(side <= kMaxRoiSide, "a side must be at most 2^24");
  return int32_t(side);
}

RoiPlan read_plan(const Call& call, std::span<const Buffer> maps, const Buffer& pooled) {
  const Buffer &regions = call.operands[0], &box_levels = call.operands[1];
  require(!maps.empty() && maps.size() <= kMaxLevels, "there must be from 1 to 32 levels");
  const DType dtype = maps[0].dtype;
  const bool is_bytes = dtype == DType::kU8 || dtype == DType::kBool;
  require(is_float(dtype) || is_bytes, "maps must be floats, uint8 or bool");
  require(pooled.rank() >= 4 && pooled.dtype == (is_bytes ? DType::kF32 : dtype),
          "bins must have shape [..., n, rows, columns, c], in the maps' dtype or else float32");
  const Dims batch = pooled.dims.first(pooled.rank() - 4);
  const int64_t n = pooled.from_end(4), channels = pooled.from_end(1);
  require(regions.is(sum_dtype(dtype), batch, {n, 4}),
          "regions must have shape [..., n, 4], in at least float32");
  require(box_levels.is(DType::kS32, batch, {n}), "levels must be int32 of shape [..., n]");
  RoiPlan plan{.dtype = dtype,
               .batch = element_count(batch),
               .count = n,
               .channels = channels,
               .bin_rows = roi_side(pooled.from_end(3)),
               .bin_columns = roi_side(pooled.from_end(2)),
               .sampling_ratio = call.choice("sampling_ratio", kMaxSamplingRatio + 1),
               .regions = regions.data,
               .box_levels = static_cast<const int32_t*>(box_levels.data),
               .pooled = pooled.data,
               .level_count = 0,
               .levels = {}};
  for (const Buffer& map : maps) {
    require(map.rank() >= 3 && map.is(dtype, batch, {map.from_end(3), map.from_end(2), channels}),
            "maps must have one dtype, and shapes [..., h, w, c]");
    plan.levels[plan.level_count++] = {map.data, roi_side(map.from_end(3)),
                                       roi_side(map.from_end(2))};
  }
  // A plan that pools nothing has no boxes.
  if (plan.pooled_per_box() == 0) plan.count = 0;
  return plan;
}

}  // namespace

RoiAlignPlan plan_roi_align(const Call& call) {
  call.require_arity(greater<size_t>(call.operands.size(), 3), 1);
  return {read_plan(call, std::span(call.operands).subspan(2), call.results[0])};
}

RoiTransposePlan plan_roi_align_transpose(const Call& call) {
  call.require_arity(3, call.results.size());
  const RoiPlan plan = read_plan(call, call.results, call.operands[2]);
  require(is_float(plan.dtype), "maps must be floats");
  return {plan};
}

}  // namespace jaxops
