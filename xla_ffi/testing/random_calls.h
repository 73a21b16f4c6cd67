// Seeded random custom calls, on buffers of exactly the right size so that ASan sees any overrun.
#pragma once

#include <map>
#include <random>
#include <string>

#include "targets.h"

namespace jaxops::testing {

struct Array {
  DType dtype;
  std::vector<int64_t> dims;
  std::vector<char> bytes = {};
};

struct Case {
  std::vector<Array> operands, results;
  std::map<std::string, std::vector<int64_t>, std::less<>> attributes = {};
  std::map<std::string, double, std::less<>> reals = {};
  bool has_workspace = false;  // the last result, whose contents mean nothing
  double tolerance = 0;        // 0 demands the same bits from every back end
  bool moves_bits = false;     // it has one right answer, even when corrupted
};

using Random = std::mt19937_64;

struct Generator {
  int share;  // of the calls: more for a target that is quick and has many paths
  Case (*make)(Random&);
};

// Each is defined in `calls/`. A target without one fails to link.
#define JAXOPS_DECLARE(name, planner) extern const Generator name##_calls;
JAXOPS_TARGETS(JAXOPS_DECLARE)
#undef JAXOPS_DECLARE

#define JAXOPS_ROW(name, planner) &name##_calls,
inline constexpr const Generator* kGenerators[] = {JAXOPS_TARGETS(JAXOPS_ROW)};
#undef JAXOPS_ROW

// Gives each target its share.
inline size_t pick_target(Random& random) {
  std::vector<size_t> urn;
  for (size_t t = 0; t < std::size(kTargets); ++t) urn.insert(urn.end(), kGenerators[t]->share, t);
  return urn[random() % urn.size()];
}

// Changes an attribute, a dtype, a shape or the arity, keeping each buffer as large as it claims.
void corrupt(Case& call, Random& random);

}  // namespace jaxops::testing
