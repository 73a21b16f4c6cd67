// The plan for the IoU of each mask of one list with each of another.
//
// Every mask is read once. That gives its area and its box, and a compact form: words of bits for a
// dense mask, and the spans of ones for run lengths. Only pairs whose boxes meet read those again.
// A "position" counts the pixels down the columns, as run lengths do.
#pragma once

#include "common/window.h"
#include "common/workspace.h"

namespace jaxops {

// A word holds so many rows of one column, with the top one in its lowest bit. It can then be
// compared with another dense mask or with a span.
constexpr int kWordRows = 32;

// The positions [start, end) are ones, and there are so many `before` them.
struct Span {
  int32_t start, end, before;
};

struct MaskSummary {
  Window box = {INT32_MAX, INT32_MAX, 0, 0};
  int32_t area = 0;  // or -1 for run lengths that are not a whole mask
  int32_t height = 0, width = 0, spans = 0;

  // The height of a slot that holds no mask. It is like an empty mask of any size.
  static constexpr int32_t kAnySize = -1;

  JAXOPS_INLINE bool is_comparable(const MaskSummary& other) const {
    if (area < 0 || other.area < 0) return false;
    if (height == kAnySize || other.height == kAnySize) return true;
    return height == other.height && width == other.width;
  }

  // The part of both boxes, or an empty one if the two cannot be compared.
  JAXOPS_INLINE Window meeting(const MaskSummary& other) const {
    return is_comparable(other) && area && other.area ? box.within(other.box) : Window{};
  }

  JAXOPS_INLINE void cover(Window more) {
    box = {lesser(box.x1, more.x1), lesser(box.y1, more.y1), greater(box.x2, more.x2),
           greater(box.y2, more.y2)};
  }

  // Of a span that is not empty. One that goes on into another column covers every row.
  JAXOPS_INLINE void cover(int32_t start, int32_t end) {
    const int32_t first = start / height, last = (end - 1) / height;
    cover(first == last ? Window{first, start - first * height, last + 1, end - last * height}
                        : Window{first, 0, last + 1, height});
  }
};

JAXOPS_INLINE float iou_of(const MaskSummary& a, const MaskSummary& b, int32_t shared,
                           bool is_crowd) {
  if (!a.is_comparable(b)) return NAN;
  const int32_t whole = is_crowd ? a.area : a.area + (b.area - shared);
  return shared ? float(shared) / float(whole) : 0;
}

// The words of a dense mask, from the column `left` and the row `kWordRows * top` on.
struct MaskWords {
  const uint32_t* words;
  int32_t left, top, pitch;

  JAXOPS_INLINE const uint32_t* at(int32_t x, int32_t word_row) const {
    return words + int64_t(word_row - top) * pitch + (x - left);
  }

  // Of the rows [y1, y2) of a column.
  JAXOPS_INLINE int32_t ones(int32_t x, int32_t y1, int32_t y2) const {
    int32_t count = 0;
    for (int32_t y = y1; y < y2; y = (y / kWordRows + 1) * kWordRows) {
      const uint32_t from_y = *at(x, y / kWordRows) >> y % kWordRows;
      count += count_ones(from_y << (kWordRows - lesser(y2 - y, kWordRows)));
    }
    return count;
  }
};

struct MaskSpans {
  const Span* spans;
  int32_t count;

  // The first span that ends after `position`, or `count`.
  JAXOPS_INLINE int32_t first_after(int32_t position) const {
    int32_t low = 0, high = count;
    while (low < high) {
      const int32_t middle = (low + high) / 2;
      spans[middle].end > position ? high = middle : low = middle + 1;
    }
    return low;
  }

  // The ones that `dense` shares with the column `x` of `box`. `first` is at most the first span
  // that reaches that column, and is moved on for the next.
  JAXOPS_INLINE int32_t shared_in_column(const MaskWords& dense, int32_t x, Window box,
                                         int32_t height, int32_t& first) const {
    const int32_t top = x * height;
    int32_t shared = 0;
    for (; first < count && spans[first].start < top + box.y2; ++first) {
      const int32_t end = spans[first].end - top;
      shared += dense.ones(x, greater(spans[first].start - top, box.y1), lesser(end, box.y2));
      if (end > box.y2) break;
    }
    return shared;
  }
};

template <class Size>
JAXOPS_INLINE Size words_in(Size height, Size width) {
  return (height + Size(kWordRows - 1)) / kWordRows * width;
}

template <class Size>
JAXOPS_INLINE Size numbers_in_spans(Size max_runs) {
  return max_runs / 2 * Size(int64_t{sizeof(Span) / sizeof(int32_t)});
}

// One of the two lists, for the whole batch.
struct MaskList {
  bool is_encoded;
  int64_t masks;  // of an image

  const uint8_t* pixels = nullptr;
  int32_t height = 0, width = 0;

  const int32_t *counts = nullptr, *runs = nullptr, *sizes = nullptr;
  int32_t max_runs = 0;

  bool operator==(const MaskList&) const = default;

  JAXOPS_INLINE int32_t word_rows() const { return int32_t(ceil_div(height, kWordRows)); }

  // What a mask starts from, before its pixels or its counts are read.
  JAXOPS_INLINE MaskSummary blank(int64_t mask) const {
    if (!is_encoded) return {.height = height, .width = width};
    const int32_t rows = sizes[2 * mask], columns = sizes[2 * mask + 1], used = runs[mask];
    if (used == 0) return {.height = MaskSummary::kAnySize};
    const bool fits = rows >= 0 && columns >= 0 && int64_t(rows) * columns < INT32_MAX &&
                      used > 0 && used <= max_runs;
    return {.area = fits ? 0 : -1, .height = rows, .width = columns, .spans = fits ? used / 2 : 0};
  }

  // The words, or the numbers of the spans, that the CUDA kernels keep for a mask.
  JAXOPS_INLINE int64_t kept_numbers() const {
    return is_encoded ? numbers_in_spans<int64_t>(max_runs) : words_in<int64_t>(height, width);
  }
};

// `numbers` are the `kept_numbers` of each list.
template <class Size>
struct MaskIouLayout {
  Parts<Size> parts;
  Size summaries[2], kept[2];

  MaskIouLayout(Size n, Size a_numbers, Size m, Size b_numbers)
      : summaries{parts.add(n, sizeof(MaskSummary)), parts.add(m, sizeof(MaskSummary))},
        kept{parts.add(n * a_numbers, 4), parts.add(m * b_numbers, 4)} {}
};

struct MaskIouPlan {
  int64_t batch;
  MaskList a, b;
  const uint8_t* crowd;
  float* ious;
  Workspace workspace = {};  // which only CUDA needs

  MaskIouLayout<ExactSize> layout() const {
    return {a.masks, a.kept_numbers(), b.masks, b.kept_numbers()};
  }
};

MaskIouPlan plan_mask_iou(const Call& call);

}  // namespace jaxops
