#include "cpu/kernels/kernels.h"

namespace jaxops::cpu::JAXOPS_ISA {

void run_plan(const Plan& plan, const Pool& pool) {
  std::visit([&](const auto& specific) { run(specific, pool); }, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
