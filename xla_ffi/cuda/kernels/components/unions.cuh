// The launches that build the forest of a batch's components.
#pragma once

#include <cuda_runtime.h>

#include "plans/components.h"

namespace jaxops::cuda {

// Gives each pixel a parent in its own image, or -1 for the background.
void unite_neighbours(const ComponentsPlan& plan, int32_t* parents, cudaStream_t stream);

}  // namespace jaxops::cuda
