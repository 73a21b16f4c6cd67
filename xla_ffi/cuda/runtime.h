// The CUDA runtime, or the shim that stands in for it in the test-only host build.
#pragma once

#ifdef JAXOPS_CUDA_ON_HOST
#include "testing/cuda_shim.h"
#else
#include <cuda_runtime.h>
#endif
