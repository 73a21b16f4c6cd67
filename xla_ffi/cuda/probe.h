// Whether a device can run the kernels of this build.
#pragma once

#include <string>

namespace jaxops::cuda {

struct Probe {
  std::string error;    // the CUDA runtime's name for what is wrong, or empty
  int driver, runtime;  // CUDA versions, as 1000 * major + 10 * minor. With no driver, 0.
};

Probe probe(int device);

}  // namespace jaxops::cuda
