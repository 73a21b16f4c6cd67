// A box and its class, as the kernels of suppression hold them.
#pragma once

#include <cuda_runtime.h>

#include "plans/nms.h"

namespace jaxops::cuda {

template <class Real>
struct alignas(16) Entry {
  Box<Real> box;
  int64_t class_id;

  __device__ __forceinline__ static Entry of(const NmsPlan& plan, int64_t flat) {
    return {plan.box<Real>(flat), plan.class_of(flat)};
  }

  // Most pairs lie apart. Their IoU is 0, and a division of 0 would take the slow path.
  __device__ __forceinline__ bool suppresses(const Entry& other, Real threshold) const {
    if (class_id != other.class_id) return false;
    const Box<Real>&a = box, &b = other.box;
    const bool meet = (a.x1 < b.x2) & (b.x1 < a.x2) & (a.y1 < b.y2) & (b.y1 < a.y2);
    return (meet ? iou<Real>(a, b) : Real(0)) > threshold;
  }
};

}  // namespace jaxops::cuda
