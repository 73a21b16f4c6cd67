// Slice assignment: walks the selection, and touches nothing else of an aliased result.
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/support/shuffle_program.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// `count` units along the innermost axis, of each row.
template <class Unit>
void write_runs(const UpdatePlan::Axis inner, int64_t count, Rows rows, char* to,
                const char* from) {
  constexpr int64_t unit = sizeof(Unit);
  if (inner.result_stride == 1 && inner.value_stride == 1) {
    return copy_rows(to, from, count * unit, rows, kPrefetchLead);
  }
  for (int64_t row = 0; row < rows.count; ++row) {
    char* run = to + row * rows.result_pitch;
    const char* values = from + row * rows.source_pitch;
    if (inner.result_stride == 1) {
      const Unit value = load<Unit>(values);
      for (int64_t i = 0; i < count; ++i) store(run + i * unit, value);
    } else if (inner.result_stride == -1 && inner.value_stride == 1) {
      for (int64_t i = 0; i < count; ++i) store(run - i * unit, load<Unit>(values + i * unit));
    } else {
      copy_rows(run, values, unit, {count, inner.result_stride * unit, inner.value_stride * unit},
                0);
    }
  }
}

// For short rows that fill the result backwards, as the pixels of a mirrored image do.
std::optional<ShuffleProgram> compile_mirror(const UpdatePlan& plan) {
  if (plan.axes.size() < 2) return std::nullopt;
  const UpdatePlan::Axis inner = plan.axes.back(), outer = plan.axes.end()[-2];
  const bool mirrored = inner.result_stride == 1 && inner.value_stride == 1 &&
                        outer.result_stride == -inner.size && outer.value_stride == inner.size;
  const int64_t bytes = inner.size * plan.unit;
  if (!mirrored || bytes >= 16) return std::nullopt;
  ShuffleProgram::Pattern pattern{std::vector<int64_t>(bytes), -bytes};
  std::iota(pattern.sources.begin(), pattern.sources.end(), 0);
  return ShuffleProgram::compile(pattern, outer.size);
}

// Writes units [begin, end) of the selection. The innermost value stride is always 0 or 1.
template <class Unit>
void write_range(const UpdatePlan& plan, const std::optional<ShuffleProgram>& mirror, int64_t begin,
                 int64_t end) {
  const int last = plan.axes.size() - 1;
  const UpdatePlan::Axis inner = plan.axes[last];
  const UpdatePlan::Axis outer = last > 0 ? plan.axes[last - 1] : UpdatePlan::Axis{1, 0, 0};
  while (begin < end) {
    int64_t to = 0, from = 0;
    for (int64_t a = last, rest = begin; a >= 0; rest /= plan.axes[a--].size) {
      to += rest % plan.axes[a].size * plan.axes[a].result_stride;
      from += rest % plan.axes[a].size * plan.axes[a].value_stride;
    }
    // Either the rest of one row, or whole rows up to the end of the next axis out.
    const int64_t count = std::min(end - begin, inner.size - begin % inner.size);
    const int64_t rows =
        count < inner.size
            ? 1
            : std::min((end - begin) / inner.size, outer.size - begin / inner.size % outer.size);
    constexpr int64_t unit = sizeof(Unit);
    char* first = static_cast<char*>(plan.corner) + to * unit;
    const char* values = static_cast<const char*>(plan.value) + from * unit;
    // The mirror starts from the last row, and may leave the first few.
    const int64_t span = (rows - 1) * count * unit;
    const int64_t done = mirror ? mirror->run(first - span, values + span, rows, {},
                                              prefetch_distance(span, -span), {})
                                : 0;
    write_runs<Unit>(inner, count,
                     {rows - done, outer.result_stride * unit, outer.value_stride * unit}, first,
                     values);
    begin += rows * count;
  }
}

}  // namespace

void run(const UpdatePlan& plan, const Pool& pool) {
  if (plan.original != plan.result) {
    parallel_for(pool, plan.result_bytes, 2 * plan.result_bytes, [&](int64_t begin, int64_t end) {
      copy_bytes(static_cast<char*>(plan.result) + begin,
                 static_cast<const char*>(plan.original) + begin, end - begin);
    });
  }
  const std::optional<ShuffleProgram> mirror = compile_mirror(plan);
  visit_element(plan.unit, [&]<class Unit>(Unit) {
    parallel_for(pool, plan.count, 2 * plan.count * plan.unit,
                 [&](int64_t begin, int64_t end) { write_range<Unit>(plan, mirror, begin, end); });
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
