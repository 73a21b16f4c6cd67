// The CPU kernels. This folder is compiled once for each instruction set, into JAXOPS_ISA.
#pragma once

#include "common/targets.h"
#include "cpu/parallel.h"

namespace jaxops::cpu::JAXOPS_ISA {

void run(const CropPlan& plan, const Pool& pool);
void run(const RemapPlan& plan, const Pool& pool);
void run(const FoldPlan& plan, const Pool& pool);
void run(const UpdatePlan& plan, const Pool& pool);
void run(const MaskPlan& plan, const Pool& pool);
void run(const DecodePlan& plan, const Pool& pool);

}  // namespace jaxops::cpu::JAXOPS_ISA
