// The forward pass of `grid_sample` on an image, which has a kernel of its own.
#pragma once

#include "cpu/parallel.h"
#include "plans/sample.h"

namespace jaxops::cpu::JAXOPS_ISA {

inline bool is_flat_image(const SamplePlan& plan) {
  return plan.axes == 2 && plan.level_count == 1 && plan.heads == 1 && plan.points() == 1 &&
         !plan.factors && plan.slopes[0] == 0;
}

// The plan must have pixels and samples.
void sample_flat_image(const SamplesPlan& plan, const Pool& pool);

}  // namespace jaxops::cpu::JAXOPS_ISA
