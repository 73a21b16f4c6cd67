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

// The part of a MaskPlan's work that has a kernel of its own: kAssemble in the layout kNHW.
void assemble_planes(const MaskPlan& plan, const Pool& pool, int64_t cost);

}  // namespace jaxops::cpu::JAXOPS_ISA
