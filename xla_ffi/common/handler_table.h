// What a back end exports: an XLA FFI handler for each target.
#pragma once

namespace jaxops {

struct Handler {
  const char* target;
  void* function;
};

// Each table ends with a null entry.
const Handler* cpu_handlers();
const Handler* cuda_handlers();

}  // namespace jaxops
