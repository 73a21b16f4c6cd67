#include "cpu/isa.h"

#include <cstdlib>
#include <string>

#include "common/overlap.h"
#include "targets.h"

namespace jaxops::cpu {

void Isa::run(size_t target, Call& call, const Pool& pool) const {
  std::vector<std::vector<char>> copies;
  separate_operands(call, kTargets[target].in_place, [&](const Buffer& operand) {
    const char* bytes = static_cast<const char*>(operand.data);
    return copies.emplace_back(bytes, bytes + operand.bytes()).data();
  });
  run_target(target, call, pool);
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
#ifdef JAXOPS_HAS_BASELINE
  isas.push_back({"baseline", baseline::run_target});
#endif
#ifdef JAXOPS_HAS_AVX2
  // Every processor with AVX2 and FMA also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    isas.push_back({"avx2", avx2::run_target});
  }
#endif
#ifdef JAXOPS_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back({"avx512", avx512::run_target});
  }
#endif
  require(!isas.empty(), "this build was made with JAXOPS_CPU=NATIVE, on another processor");
  return isas;
}

const Isa& active_isa() {
  static const Isa active = [] {
    const std::vector<Isa> isas = supported_isas();
    const char* wanted = std::getenv("JAXOPS_CPU_ISA");
    if (!wanted || !*wanted) return isas.back();
    std::string names;
    for (const Isa& isa : isas) {
      if (std::string(wanted) == isa.name) return isa;
      names += std::string(names.empty() ? "" : ", ") + isa.name;
    }
    throw std::invalid_argument("JAXOPS_CPU_ISA must be one of " + names +
                                " on this machine, got " + wanted);
  }();
  return active;
}

}  // namespace jaxops::cpu
