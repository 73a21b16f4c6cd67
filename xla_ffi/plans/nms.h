// The plan for non-maximum suppression, and the test of one box against another.
#pragma once

#include <limits>

#include "common/sort_layout.h"

namespace jaxops {

// As variables, since device code may not call these functions.
template <class Real>
constexpr Real kLargest = std::numeric_limits<Real>::max();
template <class Real>
constexpr Real kLeastNormal = std::numeric_limits<Real>::min();

// V is a float or a double, or a vector of them.
template <class V>
struct Box {
  V x1, y1, x2, y2, area;

  JAXOPS_INLINE bool is_finite() const { return all_finite(x1, y1, x2, y2); }
};

// The bound keeps the compiler from fusing this product into a sum, so that every back end rounds
// it, and keeps the same boxes.
template <class Real, class V>
JAXOPS_INLINE V area_of(V x1, V y1, V x2, V y2) {
  const V largest = kLargest<Real> - V{};
  return lesser(greater(x2 - x1, V{}) * greater(y2 - y1, V{}), largest);
}

template <class Real, class V>
JAXOPS_INLINE V iou(const Box<V>& a, const Box<V>& b) {
  const V both = area_of<Real>(greater(a.x1, b.x1), greater(a.y1, b.y1), lesser(a.x2, b.x2),
                               lesser(a.y2, b.y2));
  const V ratio = both / (a.area + b.area - both);
  // 0 for an empty union, and for a subnormal, which XLA's CPU threads flush and a GPU does not.
  return ratio >= kLeastNormal<Real> ? ratio : V{};
}

// CUDA spreads an image over the GPU by deciding its candidates in rounds, a chunk of them in each.
// With a chunk of 0, it gives each image one block instead.
struct NmsRounds {
  static constexpr int32_t kTile = 128, kMaxChunk = 4096;  // a chunk is a whole number of tiles
  static constexpr int32_t kKeptGroups = 8;

  // Of the rivals that a candidate is compared with.
  JAXOPS_INLINE static int32_t groups(int32_t chunk) { return kKeptGroups + chunk / kTile; }

  static int32_t best_chunk(std::optional<int64_t> images, std::optional<int64_t> boxes) {
    // From so many images on, one block for each fills a GPU.
    if (images && *images >= 128) return 0;
    // A larger chunk takes fewer launches, but tests more pairs that turn out not to matter.
    const int32_t most = images && *images <= 4 ? kMaxChunk : kMaxChunk / 4;
    return boxes ? int32_t(clip<int64_t>(ceil_div(*boxes, kTile) * kTile, kTile, most)) : most;
  }
};

// So few boxes are never sorted, and need no room for that.
constexpr int32_t kFewNmsBoxes = 256;

// `cuda/kernels/nms/state.cuh` describes the parts.
template <class Size>
struct NmsLayout {
  Parts<Size> parts;
  Size order;
  SortLayout<Size> sort;
  Size kept_counts, overlaps;

  NmsLayout(Size boxes, int32_t chunk)
      : order(parts.add(boxes, sizeof(Keyed))),
        sort(parts, Size(known(boxes).value_or(kMaxExtent) > kFewNmsBoxes), boxes),
        kept_counts(parts.add(Size(chunk > 0), kLineBytes)),
        overlaps(parts.add(Size(NmsRounds::groups(chunk) * chunk), NmsRounds::kTile / 8)) {}

  static Size wanted_lines(Size images, Size boxes) {
    return NmsLayout(boxes, NmsRounds::best_chunk(known(images), known(boxes))).parts.lines;
  }
};

struct NmsPlan {
  int64_t batch;
  int32_t count, max_output;
  DType box_dtype, score_dtype;           // float32 or float64
  const void *boxes, *iou_thresholds;     // in `box_dtype`
  const void *scores, *score_thresholds;  // in `score_dtype`
  Integers classes;                       // with no data, all boxes are of one class

  int32_t* indices;
  bool* valid;

  Workspace workspace = {};
  int32_t chunk = 0;  // the best that the workspace has room for

  template <class Real>
  JAXOPS_INLINE Box<Real> box(int64_t flat) const {
    const Real* at = static_cast<const Real*>(boxes) + 4 * flat;
    return {at[0], at[1], at[2], at[3], area_of<Real>(at[0], at[1], at[2], at[3])};
  }

  JAXOPS_INLINE int64_t class_of(int64_t flat) const { return classes.data ? classes[flat] : 0; }
};

NmsPlan plan_nms(const Call& call);
NmsPlan plan_nms_with_words(const Call& call);
NmsPlan plan_nms_with_workspace(const Call& call);

}  // namespace jaxops
