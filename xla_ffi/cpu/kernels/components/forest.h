// Disjoint sets of the integers from 0, in which no member is less than its parent.
#pragma once

#include "common/portable.h"

namespace jaxops::cpu::JAXOPS_ISA {

// `parents` holds each member's parent, which for a root is itself.
JAXOPS_INLINE int32_t root_of(int32_t* parents, int32_t member) {
  while (parents[member] != member) member = parents[member] = parents[parents[member]];
  return member;
}

// Returns the root of the union.
JAXOPS_INLINE int32_t unite_roots(int32_t* parents, int32_t a, int32_t b) {
  return parents[greater(a, b)] = lesser(a, b);
}

// Replaces each parent by the number of its set, counted from 0 in the order of the roots. Returns
// the number of sets.
inline int32_t number_sets(int32_t* parents, int32_t members) {
  int32_t sets = 0;
  for (int32_t member = 0; member < members; ++member) {
    const int32_t parent = parents[member], number = parents[parent];
    parents[member] = parent == member ? sets : number;
    sets += parent == member;
  }
  return sets;
}

}  // namespace jaxops::cpu::JAXOPS_ISA
