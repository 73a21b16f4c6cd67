// The CPU kernels. `kernels/` and `support/` are compiled once for each instruction set, into the
// namespace JAXOPS_ISA.
#pragma once

#include "cpu/parallel.h"
#include "targets.h"

namespace jaxops::cpu::JAXOPS_ISA {

#define JAXOPS_DECLARE(name, planner) void run(const PlanOf<planner>& plan, const Pool& pool);
JAXOPS_TARGETS(JAXOPS_DECLARE)
#undef JAXOPS_DECLARE

}  // namespace jaxops::cpu::JAXOPS_ISA
