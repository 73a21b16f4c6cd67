// The plan for non-maximum suppression, and the test of one box against another.
#pragma once

#include <limits>

#include "common/call.h"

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

// Where CUDA keeps its state when it decides the candidates in rounds, `chunk` of them in each.
// An image has `rows(...)` rows of `chunk` words, which `cuda/kernels/nms/rounds.cuh` lays out.
struct NmsWorkspace {
  static constexpr int32_t kTile = 128, kMaxChunk = 4096;  // a chunk is a whole number of tiles
  static constexpr int32_t kKeptGroups = 8;

  int32_t* words = nullptr;  // null if there is none
  int32_t chunk = 0;
  int64_t words_per_image = 0;

  // `ranked` is the count of boxes if the kernels must sort them, and otherwise 0.
  static int64_t rows(int64_t chunk, int64_t ranked) {
    return 1 + (chunk + kKeptGroups * kTile) / 32 + ceil_div(ranked, chunk);
  }
};

struct NmsPlan {
  int64_t batch;
  int32_t count, max_output;
  DType box_dtype, score_dtype;           // float32 or float64
  const void *boxes, *iou_thresholds;     // in `box_dtype`
  const void *scores, *score_thresholds;  // in `score_dtype`
  Integers classes;                       // with no data, all boxes are of one class

  // For CUDA, each image's candidates by falling score, and then -1. It is data, and may be null.
  const int32_t* order;

  int32_t* indices;
  bool* valid;
  NmsWorkspace workspace = {};

  template <class Real>
  JAXOPS_INLINE Box<Real> box(int64_t flat) const {
    const Real* at = static_cast<const Real*>(boxes) + 4 * flat;
    return {at[0], at[1], at[2], at[3], area_of<Real>(at[0], at[1], at[2], at[3])};
  }

  JAXOPS_INLINE int64_t class_of(int64_t flat) const { return classes.data ? classes[flat] : 0; }
};

NmsPlan plan_nms(const Call& call);
NmsPlan plan_nms_in_rounds(const Call& call);

}  // namespace jaxops
