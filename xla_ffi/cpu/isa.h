// The kernels are compiled once for each instruction set, and one set is chosen at run time.
#pragma once

#include <vector>

#include "common/call.h"
#include "cpu/parallel.h"

namespace jaxops::cpu {

using RunTarget = void(size_t target, const Call& call, const Pool& pool);

// clang-format off
namespace baseline { RunTarget run_target; }
namespace avx2 { RunTarget run_target; }
namespace avx512 { RunTarget run_target; }
// clang-format on

struct Isa {
  const char* name;
  RunTarget* run_target;

  // `target` indexes kTargets. The call's buffers may overlap.
  void run(size_t target, Call& call, const Pool& pool) const;
};

// The sets of this build that this machine can run, narrowest first.
std::vector<Isa> supported_isas();

// The widest of them, or the one that JAXOPS_CPU_ISA names.
const Isa& active_isa();

}  // namespace jaxops::cpu
