// Disjoint sets that many threads unite at once, in shared or in global memory.
//
// A parent only ever falls, by an atomic minimum, and to a member of the same final set. So any
// order of the threads ends with the same sets, each under its least member. This is the union of
// Y. Komura, Computer Physics Communications 194, 2015, with path halving.
#pragma once

#include <cuda_runtime.h>

#include "common/portable.h"

namespace jaxops::cuda {

// Another thread may be lowering it. Any value that it has held will do.
__device__ __forceinline__ int32_t parent_of(const int32_t* parents, int32_t member) {
  return *static_cast<const volatile int32_t*>(parents + member);
}

// Halving keeps the paths short, whatever the pattern.
__device__ __forceinline__ int32_t root_of(int32_t* parents, int32_t member) {
  for (int32_t parent; (parent = parent_of(parents, member)) != member;) {
    const int32_t above = parent_of(parents, parent);
    if (above == parent) return parent;
    atomicMin(parents + member, above);
    member = above;
  }
  return member;
}

__device__ __forceinline__ void unite(int32_t* parents, int32_t a, int32_t b) {
  for (;;) {
    a = root_of(parents, a), b = root_of(parents, b);
    if (a == b) return;
    const int32_t later = greater(a, b), earlier = lesser(a, b);
    const int32_t replaced = atomicMin(parents + later, earlier);
    if (replaced == later) return;
    // Another thread gave it a parent first, which must now join the set as well.
    a = replaced, b = earlier;
  }
}

}  // namespace jaxops::cuda
