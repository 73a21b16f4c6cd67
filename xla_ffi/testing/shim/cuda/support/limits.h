// Replaces the real limits, so that small inputs take the paths of large ones.
#pragma once

#include <cstdint>

namespace jaxops::cuda {

// A test sets `kMaxBlocks` to the real limit to give each job a block of its own.
constexpr int64_t kFewBlocks = 3, kRealMaxBlocks = 1 << 16;
inline constinit thread_local int64_t kMaxBlocks = kFewBlocks;

// A test sets this to 0 to reach the kernels that index with 64 bits.
inline constinit thread_local int64_t kNarrowIndexLimit = INT32_MAX;

// A test sets this to the real number to count the work of a launch.
constexpr int64_t kRealThreadsToFill = 1 << 18;
inline constinit thread_local int64_t kThreadsToFill = 512;

// A test sets this to 0 to reach the sort of scores.
constexpr int64_t kRealMostRankedPairs = int64_t{22'000} * 22'000;
inline constinit thread_local int64_t kMostRankedPairs = kRealMostRankedPairs;

}  // namespace jaxops::cuda
