// The plan for the transpose of a remap that repeats elements, and so sums.
#pragma once

#include "common/index_map.h"

namespace jaxops {

// Up to this many terms are summed in float32, where the error stays below 1e-5, and more in
// double.
constexpr int64_t kMaxFloatTerms = 512;

constexpr int kMaxBinnedAxes = 3;

// The examples that share a source, sorted by where their patches lie in it.
//
// Along a binned axis, a patch belongs to the bin that holds the element at its centre, which is
// position `start + result_size / 2` (in constant mode, the nearest element). Bins are `width`
// elements wide, except that the last also takes the remainder. No patch is wider than a bin, so an
// element is reached only from the bins of the two elements half a patch away from it.
struct Bins {
  struct Axis {
    int axis;  // in the map
    int64_t width, count;
  };

  std::vector<Axis> axes;
  // Both are data, which may hold anything. Bins are numbered by source and then by `axes`.
  const int32_t* examples = nullptr;  // flat indices
  const int32_t* offsets = nullptr;   // where each bin starts among those, and the last one ends
};

// sums[i] = the sum of terms[o] over every o with map(o) = i.
struct FoldPlan {
  IndexMap map;
  DType dtype;  // real: a complex number is two elements of the cell
  const void* terms;
  void* sums;
  Bins bins = {};  // optional, and only ever a way to do less work

  // How many examples read each source.
  int64_t sharers() const;

  // A bound on the terms that one example adds to one sum.
  int64_t repeats() const;
};

FoldPlan plan_fold(const Call& call);
FoldPlan plan_binned_fold(const Call& call);

}  // namespace jaxops
