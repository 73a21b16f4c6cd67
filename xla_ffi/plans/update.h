// The plan for writing a broadcast value over a strided selection of an array.
#pragma once

#include "common/call.h"

namespace jaxops {

struct UpdatePlan {
  static constexpr bool kInPlace = true;

  struct Axis {
    int64_t size, value_stride, result_stride;  // strides in units
  };

  std::vector<Axis> axes;  // outermost first; never empty
  int unit;                // the most bytes, up to 16, that every access can move at once
  int64_t count;           // units in the selection
  const void* value;
  void* corner;  // the first element of the selection, inside `result`

  // `original` must first be copied to `result`, unless XLA has aliased them.
  const void* original;
  void* result;
  int64_t result_bytes;
};

UpdatePlan plan_update(const Call& call);

}  // namespace jaxops
