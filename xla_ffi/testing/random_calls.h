// Seeded random custom calls, on buffers of exactly the right size so that ASan sees any overrun.
#pragma once

#include <map>
#include <random>
#include <string>

#include "common/call.h"

namespace jaxops::testing {

struct Array {
  DType dtype;
  std::vector<int64_t> dims;
  std::vector<char> bytes = {};
};

struct Case {
  std::string target;
  std::vector<Array> operands, results;
  std::map<std::string, std::vector<int64_t>, std::less<>> attributes;
  double threshold = 0;
  bool has_workspace = false;  // the last result, whose contents mean nothing
  double tolerance = 0;        // 0 demands the same bits from every back end
};

using Random = std::mt19937_64;

Case random_case(Random& random);

// Changes an attribute, a dtype, a shape or the arity, keeping each buffer as large as it claims.
void corrupt(Case& call, Random& random);

}  // namespace jaxops::testing
