#include "plans/fold.h"

namespace jaxops {
namespace {

FoldPlan plan_with_starts(const Call& call, std::span<const Buffer> starts) {
  const Buffer &terms = call.operands[0], &sums = call.results[0];
  FoldPlan plan{read_map(call, sums, terms, starts, starts.size()), terms.dtype, terms.data,
                sums.data};
  for (const auto& axis : plan.map.axes) {
    require(axis.dilation == 1 && (axis.step == 0 || axis.step == 1), "a fold takes no strides");
  }
  if (plan.dtype == DType::kC64 || plan.dtype == DType::kC128) {
    plan.dtype = plan.dtype == DType::kC64 ? DType::kF32 : DType::kF64;
    plan.map.cell *= 2;
    plan.map.source_count *= 2;
    plan.map.result_count *= 2;
    for (auto& axis : plan.map.axes) axis.source_stride *= 2;
  }
  require(is_float(plan.dtype), "terms must be floating-point or complex, of 16 bits or more");
  return plan;
}

int64_t repeats_along(const AxisMap<int64_t>& axis, Mode mode) {
  const int64_t size = axis.source_size, length = axis.result_size;
  if (mode == Mode::kConstant) return 1;
  if (mode != Mode::kReplicate) {
    return ceil_div(length, period_of(mode, size)) * (mode == Mode::kCircular ? 1 : 2);
  }
  if (axis.starts || size == 1) return length;
  return 1 + greater<int64_t>(0, greater(-axis.start, axis.start + length - size));
}

}  // namespace

int64_t FoldPlan::sharers() const {
  int64_t count = 1;
  for (const auto& axis : map.axes) count *= axis.step == 0 ? axis.result_size : 1;
  return count;
}

int64_t FoldPlan::repeats() const {
  int64_t count = 1;
  for (const auto& axis : std::span(map.axes).subspan(map.example_rank)) {
    if (!is_untouched(axis)) count *= lesser(axis.result_size, repeats_along(axis, map.mode));
  }
  return count;
}

FoldPlan plan_fold(const Call& call) {
  require(!call.operands.empty() && call.results.size() == 1, "there must be terms and one result");
  return plan_with_starts(call, std::span(call.operands).subspan(1));
}

FoldPlan plan_binned_fold(const Call& call) {
  require(call.operands.size() >= 4 && call.results.size() == 1,
          "there must be terms, starts, examples, offsets and one result");
  const auto starts = std::span(call.operands).subspan(1, call.operands.size() - 3);
  const Buffer &examples = call.operands.end()[-2], &offsets = call.operands.back();
  FoldPlan plan = plan_with_starts(call, starts);

  auto widths = call.per_axis("bin_width", starts.size()).begin();
  int64_t bins = 1;
  for (int a = 0; a < std::ssize(plan.map.axes); ++a) {
    const auto& axis = plan.map.axes[a];
    if (a < plan.map.example_rank) bins = checked_product(bins, axis.untrimmed_size);
    const int64_t width = axis.starts ? *widths++ : 0;
    if (width == 0) continue;
    require(width >= greater<int64_t>(axis.result_size, 1) && width <= axis.source_size &&
                axis.source_size == axis.untrimmed_size,
            "a bin_width must be 0, or lie between the sizes of a patch and of an untrimmed axis");
    plan.bins.axes.push_back({a, width, axis.source_size / width});
    bins = checked_product(bins, plan.bins.axes.back().count);
  }
  require(plan.bins.axes.size() <= kMaxBinnedAxes, "at most three axes may have a bin_width");
  require(examples.is(DType::kS32, {}, {starts[0].count()}) &&
              offsets.is(DType::kS32, {}, {bins + 1}) &&
              greater(bins, starts[0].count()) < INT32_MAX,
          "there must be an int32 for each example, and one for each bin and the end of the last");
  plan.bins.examples = static_cast<const int32_t*>(examples.data);
  plan.bins.offsets = static_cast<const int32_t*>(offsets.data);
  return plan;
}

}  // namespace jaxops
