// The nearest modes, which copy the bits of pixels.
#pragma once

#include "cpu/parallel.h"
#include "plans/interpolate.h"

namespace jaxops::cpu::JAXOPS_ISA {

void copy_nearest(const InterpolatePlan& plan, const Pool& pool);

}  // namespace jaxops::cpu::JAXOPS_ISA
