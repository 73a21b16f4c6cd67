// Kernels assume that they write to no operand. XLA's GPU compiler breaks that when it turns a
// slice before a call and an update after it into offsets in one buffer. The lowering prevents it,
// but a stored export may lack that protection.
#pragma once

#include "common/call.h"

namespace jaxops {

inline bool overlap(const Buffer& a, const Buffer& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data),
             second = reinterpret_cast<uintptr_t>(b.data);
  return greater(first, second) < lesser(first + a.bytes(), second + b.bytes());
}

// Points each operand that shares memory with a result at `copy(operand)` instead.
template <class Copy>
void separate_operands(Call& call, bool in_place, Copy copy) {
  for (const Buffer& result : call.results) {
    for (const Buffer& other : call.results) {
      require(&other == &result || !overlap(result, other), "results must not share memory");
    }
    for (Buffer& operand : call.operands) {
      const bool aliased = in_place && &operand == &call.operands[0] && operand.data == result.data;
      if (!aliased && overlap(operand, result)) operand.data = copy(operand);
    }
  }
}

}  // namespace jaxops
