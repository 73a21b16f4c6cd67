// The kernels are compiled once for each instruction set, and one set is chosen at run time.
#pragma once

#include <vector>

#include "common/targets.h"
#include "cpu/parallel.h"

namespace jaxops::cpu {

struct Isa {
  const char* name;
  void (*run)(const Plan&, const Pool&);
};

// The sets that this machine can run, narrowest first.
std::vector<Isa> supported_isas();

// The widest of them, or the one that JAXOPS_CPU_ISA names.
const Isa& active_isa();

}  // namespace jaxops::cpu
