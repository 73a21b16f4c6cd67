// The plan for the areas, windows and centroids of the labels 1 to n. All sums are exact integers.
#pragma once

#include "common/volume.h"
#include "common/workspace.h"

namespace jaxops {

// Of the pixels of one label. Axes are in the order x, y, z.
struct LabelSums {
  unsigned long long coordinates[3] = {};
  int32_t low[3] = {INT32_MAX, INT32_MAX, INT32_MAX}, high[3] = {};  // `high` is one past the last
  int32_t area = 0;
  int32_t unused[3] = {};  // fills the last line of the workspace
};

struct MeasurePlan {
  Volumes shape;
  int rank;
  int32_t max_label;
  const int32_t* labels;
  int32_t *areas, *windows;
  float* centroids;
  Workspace workspace = {};  // which only CUDA needs

  // `slot` counts the labels of all images.
  JAXOPS_INLINE void write(int64_t slot, const LabelSums& sums) const {
    areas[slot] = sums.area;
    for (int axis = 0; axis < 3; ++axis) {
      if (axis == rank) break;
      windows[2 * rank * slot + axis] = sums.area ? sums.low[axis] : 0;
      windows[2 * rank * slot + rank + axis] = sums.high[axis];
      centroids[rank * slot + axis] =
          sums.area ? float(double(sums.coordinates[axis]) / sums.area + 0.5) : 0;
    }
  }
};

template <class Size>
struct MeasureLayout {
  Parts<Size> parts;
  Size sums;

  explicit MeasureLayout(Size max_label) : sums(parts.add(max_label, sizeof(LabelSums))) {}
};

MeasurePlan plan_measure(const Call& call);

}  // namespace jaxops
