// Crop: work is split by rows of the result, since writing it is most of the cost.
#include "cpu/kernels.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Rows [begin, end) of all planes. Reads only the windows, and zeroes each gap in one piece.
void crop_planar(const CropPlan& plan, int64_t begin, int64_t end) {
  const Scene& scene = plan.scene;
  const int64_t element = plan.element_bytes, row_bytes = scene.width * element;
  const char* masks = static_cast<const char*>(plan.masks);
  char* result = static_cast<char*>(plan.result);
  int64_t written = begin * row_bytes;
  for (int64_t plane = begin / scene.height; plane * scene.height < end; ++plane) {
    const Window window = scene.windows[plane].within(scene.bounds());
    if (window.empty()) continue;
    const int64_t top = plane * scene.height, kept = (window.x2 - window.x1) * element;
    const int64_t first = std::max(begin, top + window.y1), last = std::min(end, top + window.y2);
    if (row_bytes <= kLineBytes) {
      // Gaps this short cost more in mispredicted branches than zeroing the window too.
      const int64_t stop = std::min(end, top + scene.height) * row_bytes,
                    at = first * row_bytes + window.x1 * element;
      zero_bytes(result + written, stop - written);
      if (first < last)
        copy_rows(result + at, masks + at, kept, {last - first, row_bytes, row_bytes},
                  kPrefetchLead);
      written = stop;
      continue;
    }
    for (int64_t row = first; row < last; ++row) {
      const int64_t at = row * row_bytes + window.x1 * element;
      zero_bytes(result + written, at - written);
      copy_bytes(result + at, masks + at, kept);
      written = at + kept;
    }
  }
  zero_bytes(result + written, end * row_bytes - written);
}

// Rows [begin, end) of all images, with instances innermost. One byte for each element of a row
// says whether it is kept, and changes only where a window starts or ends. The inner loop is then
// flat, whatever the number of instances. An element is `parts` words.
template <class Word, int parts>
void crop_interleaved(const CropPlan& plan, int64_t begin, int64_t end) {
  const Scene& scene = plan.scene;
  const int64_t n = scene.instances, row_words = scene.width * n * parts;
  std::vector<int8_t> kept(row_words);
  std::vector<Window> windows(n);
  std::vector<char> active(n);
  for (int64_t row = begin; row < end; ++row) {
    const int32_t y = row % scene.height;
    if (row == begin || y == 0) {
      if (row > begin) std::ranges::fill(kept, 0), std::ranges::fill(active, false);
      for (int64_t i = 0; i < n; ++i) {
        windows[i] = scene.windows[row / scene.height * n + i].within(scene.bounds());
      }
    }
    int64_t left = scene.width, right = 0;
    for (int64_t i = 0; i < n; ++i) {
      const Window window = windows[i];
      const bool inside = window.contains(window.x1, y);
      left = inside ? std::min<int64_t>(left, window.x1) : left;
      right = inside ? std::max<int64_t>(right, window.x2) : right;
      if (inside == bool(active[i])) continue;
      active[i] = inside;
      for (int64_t x = window.x1; x < window.x2; ++x) {
        std::fill_n(&kept[(x * n + i) * parts], parts, inside ? -1 : 0);
      }
    }
    const int64_t first = std::min(left, right) * n * parts, last = right * n * parts;
    const Word* __restrict from = static_cast<const Word*>(plan.masks) + row * row_words;
    Word* __restrict to = static_cast<Word*>(plan.result) + row * row_words;
    const int8_t* __restrict mask = kept.data();
    zero_bytes(to, first * sizeof(Word));
    for (int64_t i = first; i < last; ++i) to[i] = from[i] & Word(mask[i]);
    zero_bytes(to + last, (row_words - last) * sizeof(Word));
  }
}

}  // namespace

void run(const CropPlan& plan, const Pool& pool) {
  const Scene& scene = plan.scene;
  const int64_t bytes = scene.batch * scene.instances * scene.pixels() * plan.element_bytes;
  if (bytes == 0) return;
  if (plan.layout == Layout::kNHW || scene.instances == 1) {
    return parallel_for(pool, scene.batch * scene.instances * scene.height, bytes,
                        [&](int64_t begin, int64_t end) { crop_planar(plan, begin, end); });
  }
  visit_element(plan.element_bytes, [&]<class Element>(Element) {
    using Word = std::conditional_t<sizeof(Element) == 16, uint64_t, Element>;
    parallel_for(pool, scene.batch * scene.height, 2 * bytes, [&](int64_t begin, int64_t end) {
      crop_interleaved<Word, sizeof(Element) / sizeof(Word)>(plan, begin, end);
    });
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
