// The sizes at which launches change their form.
#pragma once

#include <cstdint>

namespace jaxops::cuda {

// Kernels loop over the grid, so this only has to be far more than any GPU runs at once.
constexpr int64_t kMaxBlocks = 1 << 16;

// What a 32-bit index, and a grid stride added to it, must stay within.
constexpr int64_t kNarrowIndexLimit = INT32_MAX;

// About as many threads as the largest GPUs hold at once.
constexpr int64_t kThreadsToFill = 1 << 18;

// Up to so many pairs of scores in a batch, comparing them all is less work than a sort's launches.
constexpr int64_t kMostRankedPairs = int64_t{22'000} * 22'000;

}  // namespace jaxops::cuda
