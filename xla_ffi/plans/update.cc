#include "plans/update.h"

#include <algorithm>
#include <cstdlib>

namespace jaxops {
namespace {

// Doubles the unit while the innermost run, every stride and both addresses allow it.
void widen_unit(UpdatePlan& plan) {
  UpdatePlan::Axis& inner = plan.axes.back();
  if (inner.value_stride != 1 || inner.result_stride != 1) return;
  const auto outer = std::span(plan.axes).first(plan.axes.size() - 1);
  uint64_t offsets =
      reinterpret_cast<uintptr_t>(plan.value) | reinterpret_cast<uintptr_t>(plan.corner);
  offsets |= inner.size * plan.unit;
  for (const auto& axis : outer) offsets |= (axis.value_stride | axis.result_stride) * plan.unit;
  const int factor = std::max(1, (1 << std::countr_zero(offsets | 16)) / plan.unit);
  for (auto& axis : outer) axis.value_stride /= factor, axis.result_stride /= factor;
  inner.size /= factor;
  plan.count /= factor;
  plan.unit *= factor;
}

}  // namespace

UpdatePlan plan_update(const Call& call) {
  call.require_arity(2, 1);
  const Buffer &original = call.operands[0], &value = call.operands[1], &result = call.results[0];
  const int rank = original.rank();
  require(result.is(original.dtype, original.dims), "the result must be typed like the operand");
  require(value.dtype == original.dtype && value.rank() == rank,
          "the value must have the operand's dtype and rank");
  const Dims start = call.per_axis("start", rank), step = call.per_axis("step", rank),
             size = call.per_axis("size", rank);

  UpdatePlan plan{.axes = {},
                  .unit = element_bytes(original.dtype),
                  .count = 1,
                  .value = value.data,
                  .corner = nullptr,
                  .original = original.data,
                  .result = result.data,
                  .result_bytes = result.bytes()};
  int64_t offset = 0, value_stride = 1, result_stride = 1;
  for (int a = rank - 1; a >= 0; --a) {
    // A size of -1 is the whole axis, whose extent depends on the shard.
    const int64_t extent = result.dims[a], count = size[a] == -1 ? extent : size[a];
    require(count >= 0 && step[a] != 0, "sizes must not be negative, nor steps zero");
    require(value.dims[a] == count || value.dims[a] == 1,
            "the value must broadcast to the selection");
    if (count > 0) {
      checked_product(count - 1, std::abs(step[a]));
      const int64_t last = start[a] + (count - 1) * step[a];
      require(std::min(start[a], last) >= 0 && std::max(start[a], last) < extent,
              "the selection must lie inside the operand");
      offset += start[a] * result_stride;
    }
    if (count > 1) {
      const UpdatePlan::Axis axis{count, value.dims[a] == 1 ? 0 : value_stride,
                                  step[a] * result_stride};
      UpdatePlan::Axis* inner = plan.axes.empty() ? nullptr : &plan.axes.back();
      if (inner && axis.value_stride == inner->size * inner->value_stride &&
          axis.result_stride == inner->size * inner->result_stride) {
        inner->size *= count;
      } else {
        plan.axes.push_back(axis);
      }
    }
    plan.count *= count;
    value_stride *= value.dims[a];
    result_stride *= extent;
  }
  if (plan.axes.empty()) plan.axes.push_back({1, 1, 1});
  require(plan.axes.size() <= kMaxAxes, "at most 24 axes may be left once contiguous ones merge");
  std::ranges::reverse(plan.axes);
  if (plan.count > 0) {
    plan.corner = static_cast<char*>(result.data) + offset * plan.unit;
    widen_unit(plan);
  }
  return plan;
}

}  // namespace jaxops
