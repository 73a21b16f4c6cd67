#include "plans/roi_align.h"

namespace jaxops {
namespace {

int32_t roi_side(int64_t side) {
  require(side <= kMaxRoiSide, "a side must be at most 2^24");
  return int32_t(side);
}

RoiPlan read_plan(const Call& call, std::span<const Buffer> maps, const Buffer& pooled,
                  bool has_sources) {
  const Buffer &regions = call.operands[0], &sources = call.operands[1];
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
  if (has_sources) {
    require(sources.is(DType::kS32, batch, {n, kRoiSourceFields}),
            "sources must be int32 of shape [..., n, 4]");
  } else {
    require(sources.is(DType::kS32, batch, {n}), "levels must be int32 of shape [..., n]");
  }
  const bool is_stacked = has_sources && maps[0].rank() == pooled.rank();
  RoiPlan plan{.dtype = dtype,
               .batch = element_count(batch),
               .count = n,
               .channels = channels,
               .stack = is_stacked ? maps[0].from_end(4) : 1,
               .bin_rows = roi_side(pooled.from_end(3)),
               .bin_columns = roi_side(pooled.from_end(2)),
               .sampling_ratio = call.choice("sampling_ratio", kMaxSamplingRatio + 1),
               .regions = regions.data,
               .sources = static_cast<const int32_t*>(sources.data),
               .source_fields = has_sources ? kRoiSourceFields : 1,
               .pooled = pooled.data,
               .level_count = 0,
               .levels = {}};
  for (const Buffer& map : maps) {
    require(map.rank() >= 3, "maps must have shapes [..., h, w, c]");
    const int64_t height = map.from_end(3), width = map.from_end(2);
    require(is_stacked ? map.is(dtype, batch, {plan.stack, height, width, channels})
                       : map.is(dtype, batch, {height, width, channels}),
            "maps must have one dtype, and shapes that differ only in h and w");
    plan.levels[plan.level_count++] = {map.data, roi_side(height), roi_side(width)};
  }
  // A plan that pools nothing has no boxes.
  if (plan.pooled_per_box() == 0) plan.count = 0;
  return plan;
}

RoiAlignPlan pooling(const Call& call, bool has_sources) {
  call.require_arity(greater<size_t>(call.operands.size(), 3), 1);
  return {read_plan(call, std::span(call.operands).subspan(2), call.results[0], has_sources)};
}

RoiTransposePlan plan_transpose(const Call& call, std::span<const Buffer> maps, bool has_sources) {
  const RoiPlan plan = read_plan(call, maps, call.operands[2], has_sources);
  require(is_float(plan.dtype), "maps must be floats");
  // An empty batch bounds no other size, and the layout multiplies them.
  for (const Buffer& map : maps) {
    const int64_t pixels = checked_product(map.from_end(3), map.from_end(2));
    checked_product(checked_product(pixels, plan.stack), plan.channels);
  }
  return {plan};
}

// Gives the plan the largest chunk that the workspace has room for.
RoiTransposePlan with_workspace(RoiTransposePlan plan, const Workspace& workspace) {
  const TableShape<ExactSize> shape = plan.table_shape();
  const auto fits = [&](int64_t boxes) {
    return TableLayout<ExactSize>(shape, boxes, boxes < plan.count).parts.lines <= workspace.lines;
  };
  plan.workspace = workspace, plan.chunk = plan.count;
  if (fits(plan.count)) return plan;
  plan.chunk = 1;
  for (int64_t too_many = plan.count; too_many - plan.chunk > 1;) {
    const int64_t middle = plan.chunk + (too_many - plan.chunk) / 2;
    (fits(middle) ? plan.chunk : too_many) = middle;
  }
  return plan;
}

RoiTransposePlan plan_transpose_without_workspace(const Call& call, bool has_sources) {
  call.require_arity(3, call.results.size());
  const RoiTransposePlan plan = plan_transpose(call, call.results, has_sources);
  const ExactSize lines = TableLayout<ExactSize>::wanted_lines(plan.table_shape(), plan.count);
  return with_workspace(plan, Workspace::wanted(plan.batch, lines));
}

}  // namespace

TableShape<ExactSize> RoiTransposePlan::table_shape() const {
  std::vector<TableShape<ExactSize>::Sides> sides;
  for (int i = 0; i < level_count; ++i) sides.push_back({levels[i].width, levels[i].height});
  return {sides, stack, {bin_columns, bin_rows}, channels, element_bytes(sum_dtype(dtype))};
}

RoiAlignPlan plan_roi_align(const Call& call) { return pooling(call, false); }
RoiAlignPlan plan_roi_align_with_sources(const Call& call) { return pooling(call, true); }

RoiTransposePlan plan_roi_align_transpose(const Call& call) {
  return plan_transpose_without_workspace(call, false);
}

RoiTransposePlan plan_roi_align_transpose_with_sources(const Call& call) {
  return plan_transpose_without_workspace(call, true);
}

// The sources may be of either kind.
RoiTransposePlan plan_roi_align_transpose_with_workspace(const Call& call) {
  call.require_arity(3, greater<size_t>(call.results.size(), 2));
  const bool has_sources = call.operands[1].rank() == call.operands[0].rank();
  const auto maps = std::span(call.results).first(call.results.size() - 1);
  const RoiTransposePlan plan = plan_transpose(call, maps, has_sources);
  const ExactSize least = TableLayout<ExactSize>::least_lines(plan.table_shape(), plan.count);
  return with_workspace(plan, Workspace::given(call.results.back(), plan.batch, least));
}

}  // namespace jaxops
