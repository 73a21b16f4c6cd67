// Replaces the real limits, so that small inputs take the paths of large ones.
#pragma once

#include <cstdint>

namespace jaxops::cuda {

constexpr int64_t kMaxBlocks = 3;

// A test sets this to 0 to reach the kernels that index with 64 bits.
inline constinit thread_local int64_t kNarrowIndexLimit = INT32_MAX;

}  // namespace jaxops::cuda
