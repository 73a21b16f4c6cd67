// The only way into the code for one instruction set.
#include "cpu/kernels.h"

namespace jaxops::cpu::JAXOPS_ISA {

void run_target(size_t target, const Call& call, const Pool& pool) {
  size_t row = 0;
#define JAXOPS_RUN(name, planner) \
  if (target == row++) return run(planner(call), pool);
  JAXOPS_TARGETS(JAXOPS_RUN)
}

}  // namespace jaxops::cpu::JAXOPS_ISA
