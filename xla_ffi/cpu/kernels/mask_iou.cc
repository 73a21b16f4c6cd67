// The IoU of masks. A task is one row of the result.
#include "cpu/kernels.h"
#include "cpu/kernels/mask_iou/compact.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Each of these counts the pixels of both masks, which all lie in `box`.

int32_t shared_by_words(const MaskWords& a, const MaskWords& b, Window box) {
  int32_t shared = 0;
  for (int32_t row = box.y1 / kWordRows; row * kWordRows < box.y2; ++row) {
    shared += common_ones(a.at(box.x1, row), b.at(box.x1, row), box.x2 - box.x1);
  }
  return shared;
}

int32_t shared_by_mix(const MaskSpans& a, const MaskWords& b, Window box, int32_t height) {
  int32_t shared = 0, first = a.first_after(box.x1 * height);
  for (int32_t x = box.x1; x < box.x2; ++x) shared += a.shared_in_column(b, x, box, height, first);
  return shared;
}

// A merge, which moves on from the span that ends first.
int32_t shared_by_spans(const MaskSpans& a, const MaskSpans& b, Window box, int32_t height) {
  const auto reaching = [&](const MaskSpans& mask) {
    const int32_t end = lesser(mask.first_after(box.x2 * height) + 1, mask.count);
    return std::pair{mask.spans + mask.first_after(box.x1 * height), mask.spans + end};
  };
  auto [x, x_end] = reaching(a);
  auto [y, y_end] = reaching(b);
  int32_t shared = 0;
  while (x < x_end && y < y_end) {
    const int32_t end = lesser(x->end, y->end);
    shared += greater(end - greater(x->start, y->start), 0);
    x += x->end == end, y += y->end == end;
  }
  return shared;
}

int32_t shared_pixels(const MaskIouPlan& plan, const CompactMask& a, const CompactMask& b) {
  const Window box = a.summary.meeting(b.summary);
  if (box.empty()) return 0;
  const int32_t height = a.summary.height;
  if (plan.a.is_encoded) {
    return plan.b.is_encoded ? shared_by_spans(a.encoded(), b.encoded(), box, height)
                             : shared_by_mix(a.encoded(), b.dense(), box, height);
  }
  return plan.b.is_encoded ? shared_by_mix(b.encoded(), a.dense(), box, height)
                           : shared_by_words(a.dense(), b.dense(), box);
}

}  // namespace

void run(const MaskIouPlan& plan, const Pool& pool) {
  const int64_t n = plan.a.masks, m = plan.b.masks, rows = plan.batch * n;
  if (rows == 0 || m == 0) return;
  // A list that is compared with itself is read once, and each pair is counted once.
  const bool is_one_list = plan.a == plan.b;
  const std::vector<CompactMask> a = compact(plan.a, plan.batch, pool);
  const std::vector<CompactMask> other = compact(plan.b, is_one_list ? 0 : plan.batch, pool);
  const std::vector<CompactMask>& b = is_one_list ? a : other;

  int64_t row_cost = m * sizeof(CompactMask);
  for (const CompactMask& mask : b)
    row_cost += (mask.words.size() + mask.spans.size()) / plan.batch;
  parallel_for(pool, rows, rows * row_cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t i = row % n, first = row / n * m;
      for (int64_t j = 0; j < m; ++j) {
        // The two rows of a pair take turns, so that all rows have as much to do.
        if (is_one_list && i != j && (i + j) % 2 == (i < j)) continue;
        const MaskSummary &own = a[row].summary, &theirs = b[first + j].summary;
        const int32_t shared = shared_pixels(plan, a[row], b[first + j]);
        plan.ious[row * m + j] = iou_of(own, theirs, shared, plan.crowd[first + j]);
        if (is_one_list) {
          plan.ious[(first + j) * m + i] = iou_of(theirs, own, shared, plan.crowd[row]);
        }
      }
    }
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
