// A stable sort of equally long segments, each by itself, on only the bits that the keys use.
#pragma once

#include <cuda_runtime.h>

#include "common/sort_layout.h"

namespace jaxops::cuda {

class RadixSort {
 public:
  // `segments` counts those of the whole batch.
  RadixSort(const Workspace& workspace, const SortLayout<ExactSize>& layout, int64_t segments,
            int32_t length)
      : spare_(workspace.part<Keyed>(layout.spare)),
        counts_(workspace.part<int32_t>(layout.counts)),
        segments_(segments),
        length_(length) {}

  // Where the items must be put, so that sorting them leaves them in `sorted`.
  Keyed* input(Keyed* sorted, int key_bits) const {
    return ceil_div(key_bits, kDigitBits) % 2 ? spare_ : sorted;
  }

  // The keys are below 2^key_bits.
  void operator()(Keyed* sorted, int key_bits, cudaStream_t stream) const;

 private:
  Keyed* spare_;
  int32_t* counts_;
  int64_t segments_;
  int32_t length_;
};

}  // namespace jaxops::cuda
